import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.StringJoiner;

/**
 * Prints what pgJDBC says of a database and of the named tables: a line for each row, with the name
 * of the call and then tab-separated LABEL=value. A call that fails prints its error instead.
 */
public class Metadata {
    interface Call {
        ResultSet run() throws SQLException;
    }

    static void print(String name, Call call) {
        try (ResultSet rows = call.run()) {
            ResultSetMetaData columns = rows.getMetaData();
            while (rows.next()) {
                StringJoiner line = new StringJoiner("\t").add(name);
                for (int i = 1; i <= columns.getColumnCount(); i++)
                    line.add(columns.getColumnLabel(i).toUpperCase() + "=" + rows.getString(i));
                System.out.println(line);
            }
        } catch (SQLException failure) {
            System.out.println("failed\t" + name + "=" + failure.getMessage().replace('\n', ' '));
        }
    }

    static void printResult(Connection connection, String table) throws SQLException {
        try (Statement statement = connection.createStatement();
                ResultSet rows = statement.executeQuery("SELECT * FROM \"" + table + "\"")) {
            ResultSetMetaData about = rows.getMetaData();
            for (int i = 1; i <= about.getColumnCount(); i++)
                System.out.printf("result\tNAME=%s\tTYPE=%d\tTYPE_NAME=%s\tCLASS=%s\tSIZE=%d,%d%n",
                        about.getColumnLabel(i), about.getColumnType(i), about.getColumnTypeName(i),
                        about.getColumnClassName(i), about.getPrecision(i), about.getScale(i));
        }
    }

    static void printTable(DatabaseMetaData about, String table) {
        print("getColumns", () -> about.getColumns(null, "public", table, "%"));
        print("getPrimaryKeys", () -> about.getPrimaryKeys(null, "public", table));
        print("getIndexInfo", () -> about.getIndexInfo(null, "public", table, false, true));
        print("getImportedKeys", () -> about.getImportedKeys(null, "public", table));
        print("getExportedKeys", () -> about.getExportedKeys(null, "public", table));
        print("getBestRowIdentifier",
                () -> about.getBestRowIdentifier(null, "public", table, 0, true));
        print("getTablePrivileges", () -> about.getTablePrivileges(null, "public", table));
        print("getColumnPrivileges", () -> about.getColumnPrivileges(null, "public", table, "%"));
    }

    public static void main(String[] args) throws SQLException {
        try (Connection connection = DriverManager.getConnection(args[0])) {
            DatabaseMetaData about = connection.getMetaData();
            for (int i = 1; i < args.length; i++) {
                printResult(connection, args[i]);
                printTable(about, args[i]);
            }
            print("getCatalogs", about::getCatalogs);
            print("getSchemas", about::getSchemas);
            print("getTableTypes", about::getTableTypes);
            print("getTables", () -> about.getTables(null, "public", "%", null));
            print("getTypeInfo", about::getTypeInfo);
            print("getUDTs", () -> about.getUDTs(null, "public", "%", null));
            print("getFunctions", () -> about.getFunctions(null, "public", "%"));
            print("getProcedures", () -> about.getProcedures(null, "public", "%"));
            System.out.printf("limits\tNAME=%d\tKEY=%d\tISOLATION=%d%n",
                    about.getMaxTableNameLength(), about.getMaxColumnsInIndex(),
                    about.getDefaultTransactionIsolation());
            System.out.println("keywords\tLIST=" + about.getSQLKeywords());
        }
    }
}
