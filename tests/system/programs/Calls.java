import java.sql.CallableStatement;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Types;

/** Prints what pgJDBC says of the procedures, and what it gets from calling them. */
public class Calls {
    static void print(ResultSet rows, String... labels) throws SQLException {
        while (rows.next()) {
            for (String label : labels)
                System.out.print(rows.getString(label) + "\t");
            System.out.println();
        }
    }

    /** Past five runs the driver prepares the statement on the server, and uses binary values. */
    static void call(Connection connection) throws SQLException {
        try (PreparedStatement plain = connection.prepareStatement("CALL scale(?, ?, NULL)");
                CallableStatement escaped = connection.prepareCall("{call scale(?, ?, ?)}");
                CallableStatement silent = connection.prepareCall("{call say(?)}");
                CallableStatement asking = connection.prepareCall("{call answer(?)}")) {
            for (int n = 1; n <= 7; n++) {
                plain.setInt(1, n);
                plain.setLong(2, 10);
                print(plain.executeQuery(), "amount", "label");
                escaped.setInt(1, n);
                escaped.setLong(2, 100);
                escaped.registerOutParameter(2, Types.BIGINT);
                escaped.registerOutParameter(3, Types.VARCHAR);
                escaped.execute();
                System.out.println(escaped.getLong(2) + "\t" + escaped.getString(3));
                silent.setString(1, "word " + n);
                System.out.println(silent.execute() + "\t" + silent.getWarnings().getMessage());
                asking.registerOutParameter(1, Types.INTEGER);
                asking.execute();
                System.out.println(asking.getInt(1));
            }
        }
    }

    public static void main(String[] args) throws SQLException {
        try (Connection connection =
                DriverManager.getConnection(args[0] + "&escapeSyntaxCallMode=call")) {
            DatabaseMetaData about = connection.getMetaData();
            print(about.getProcedures(null, "public", "%"), "PROCEDURE_NAME", "PROCEDURE_TYPE");
            print(about.getFunctions(null, "public", "%"), "FUNCTION_NAME");
            print(about.getProcedureColumns(null, "public", "%", "%"), "PROCEDURE_NAME",
                    "COLUMN_NAME", "COLUMN_TYPE", "DATA_TYPE", "TYPE_NAME", "ORDINAL_POSITION");
            call(connection);
            connection.setAutoCommit(false);
            call(connection);
            connection.commit();
        }
    }
}
