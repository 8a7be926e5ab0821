import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Properties;

/** Logs in over TLS with each password in turn, and prints who it is or why it was refused. */
public class Login {
    public static void main(String[] arguments) {
        for (int at = 2; at < arguments.length; at++) {
            Properties settings = new Properties();
            settings.setProperty("sslmode", "verify-full");
            settings.setProperty("sslrootcert", arguments[1]);
            settings.setProperty("password", arguments[at]);
            try (Connection connection = DriverManager.getConnection(arguments[0], settings)) {
                ResultSet rows = connection.createStatement().executeQuery("SELECT current_user");
                rows.next();
                System.out.println(rows.getString(1));
            } catch (SQLException refusal) {
                System.out.println(refusal.getSQLState());
            }
        }
    }
}
