import java.io.IOException;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.LocalDateTime;
import java.util.Locale;

/**
 * Prints the next arrivals at a stop, knowing only JDBC. PGHOST and PGPORT say where Weir is.
 *
 * <pre>java -cp /usr/share/java/postgresql.jar examples/bus/StopDisplay.java STOP_ID</pre>
 */
public class StopDisplay {
    static final String STOP = """
        SELECT stop_name, watermark('positions') AT TIME ZONE 'America/Chicago'
        FROM stops WHERE stop_id = ?""";

    public static void main(String[] args) throws IOException, URISyntaxException {
        if (args.length != 1 || !args[0].matches("[0-9]{1,9}")) {
            fail("usage: StopDisplay STOP_ID");
        }
        String url = "jdbc:postgresql://%s:%s/weir".formatted(
            System.getenv().getOrDefault("PGHOST", "127.0.0.1"),
            System.getenv().getOrDefault("PGPORT", "7401"));
        Path source = Path.of(
            StopDisplay.class.getProtectionDomain().getCodeSource().getLocation().toURI());
        String arrivals = Files.readString(source.resolveSibling("arrivals.sql"));
        try (Connection weir = DriverManager.getConnection(url, "display", "")) {
            showHeading(weir, Integer.parseInt(args[0]));
            showArrivals(weir, arrivals.replace("= $1", "= ?"), Integer.parseInt(args[0]));
        } catch (SQLException failure) {
            fail(failure.getMessage());
        }
    }

    static ResultSet query(Connection weir, String sql, int stopId) throws SQLException {
        PreparedStatement statement = weir.prepareStatement(sql);
        statement.closeOnCompletion();
        statement.setInt(1, stopId);
        return statement.executeQuery();
    }

    static void showHeading(Connection weir, int stopId) throws SQLException {
        try (ResultSet stop = query(weir, STOP, stopId)) {
            if (!stop.next()) {
                fail("there is no stop " + stopId);
            }
            LocalDateTime now = stop.getObject(2, LocalDateTime.class);
            System.out.printf(Locale.US, now == null ? "%s%n" : "%-38s%ta %<tR%n",
                              stop.getString(1), now);
        }
    }

    static void showArrivals(Connection weir, String sql, int stopId) throws SQLException {
        try (ResultSet bus = query(weir, sql, stopId)) {
            if (!bus.isBeforeFirst()) {
                System.out.println("  no bus is on its way");
            }
            while (bus.next()) {
                int late = bus.getInt("late_minutes");
                System.out.printf(Locale.US, "  %4d  %-20s  %tR  %6d min%s%n",
                                  bus.getInt("route_id"), bus.getString("trip_headsign"),
                                  bus.getObject("expected", LocalDateTime.class),
                                  bus.getInt("in_minutes"),
                                  late > 0 ? "  " + late + " min late" : "");
            }
        }
    }

    static void fail(String message) {
        System.err.println(message);
        System.exit(1);
    }
}
