package lab;

import java.util.List;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.types.DataTypes;

/**
 * The JVM counterpart of pseudonymise.py: totals orders by region, and calls a library on the executors.
 *
 * <p>Its one argument is the number of orders.
 */
public final class Orders {
  private Orders() {}

  public static void main(String[] arguments) {
    SparkSession spark = SparkSession.builder().getOrCreate();
    spark.udf().register("pseudonym", (UDF1<Long, String>) Pseudonyms::of, DataTypes.StringType);
    String query =
        """
        SELECT count(*) AS orders, sum(id) AS amount, max(pseudonym(id)) AS last_pseudonym
        FROM range(0, %d, 1, 4)
        GROUP BY id %% 4
        """;
    List<Row> regions = spark.sql(query.formatted(Long.parseLong(arguments[0]))).collectAsList();
    long orders = regions.stream().mapToLong(region -> region.getLong(0)).sum();
    long amount = regions.stream().mapToLong(region -> region.getLong(1)).sum();
    System.out.println("RESULT orders=" + orders + " amount=" + amount);
    spark.stop();
  }
}
