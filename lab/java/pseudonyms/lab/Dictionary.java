package lab;

import java.util.Random;

/**
 * Follows chains through a table of 2 MB, as a trie or a hash table does.
 *
 * <p>That is more than a core's own cache holds, and about the share of the last-level cache that a small virtual
 * machine gets. So its speed depends on what the other cores do.
 */
public final class Dictionary {
  private static final int[] TABLE = new Random(1).ints(1 << 19).toArray();

  private Dictionary() {}

  public static int find(long key) {
    int entry = 0;
    for (int step = 0; step < 200; step++) {
      key = key * 6364136223846793005L + 1442695040888963407L + entry;
      entry = TABLE[(int) (key >>> 33) & (TABLE.length - 1)];
    }
    return entry;
  }
}
