import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/** The pgJDBC column of test_clients.py: Tour URL ACTION [ARGUMENT...]. Prints a line a result. */
public class Tour {
    public static void main(String[] args) throws SQLException {
        try (Connection weir = DriverManager.getConnection(args[0])) {
            switch (args[1]) {
                case "tables" -> tables(weir);
                case "look_up" -> lookUp(weir, args[2], args[3].split(","));
                case "fetch" -> fetch(weir, args[2], Integer.parseInt(args[3]));
                case "write" -> write(weir, args[2], args[3], args[4].split(","), args[5]);
                case "cancel" -> cancel(weir, args[2]);
                default -> throw new IllegalArgumentException(args[1]);
            }
        }
    }

    static void tables(Connection weir) throws SQLException {
        ResultSet found = weir.getMetaData().getTables(null, "public", "%", null);
        while (found.next()) {
            System.out.println(found.getString("TABLE_NAME"));
        }
    }

    static void lookUp(Connection weir, String sql, String[] ids) throws SQLException {
        PreparedStatement query = weir.prepareStatement(sql);
        for (String id : ids) {
            query.setInt(1, Integer.parseInt(id));
            ResultSet row = query.executeQuery();
            row.next();
            BigDecimal price = row.getBigDecimal(2);
            System.out.println(row.getString(1) + "|" + price + "|" + row.getDate(3));
        }
    }

    static void fetch(Connection weir, String sql, int size) throws SQLException {
        weir.setAutoCommit(false);
        Statement query = weir.createStatement();
        query.setFetchSize(size);
        ResultSet rows = query.executeQuery(sql);
        while (rows.next()) {
            System.out.println(rows.getInt(1));
        }
    }

    static void write(Connection weir, String sql, String text, String[] ids, String end)
        throws SQLException {
        weir.setAutoCommit(false);
        PreparedStatement insert = weir.prepareStatement(sql);
        for (String id : ids) {
            insert.setInt(1, Integer.parseInt(id));
            insert.setString(2, text);
            insert.addBatch();
        }
        insert.executeBatch();
        if (end.equals("commit")) {
            weir.commit();
        } else {
            weir.rollback();
        }
    }

    static void cancel(Connection weir, String sql) throws SQLException {
        Statement query = weir.createStatement();
        query.setQueryTimeout(1);
        try {
            query.executeQuery(sql);
        } catch (SQLException failure) {
            System.out.println(failure.getSQLState());
        }
        fetch(weir, "SELECT 1", 0);
    }
}
