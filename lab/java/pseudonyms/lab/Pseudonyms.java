package lab;

import java.nio.charset.StandardCharsets;
import java.util.UUID;

/** A library in a jar of its own, so that the job that calls it needs `--jars`. */
public final class Pseudonyms {
  private Pseudonyms() {}

  public static String of(long customer) {
    return UUID.nameUUIDFromBytes(Long.toString(customer).getBytes(StandardCharsets.UTF_8)).toString();
  }
}
