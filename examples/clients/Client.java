import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.util.HexFormat;
import java.util.UUID;

/** The broker from JDBC. The argument is a URL, such as jdbc:postgresql://localhost/shop. */
public final class Client {
    private Client() {}

    public static void main(String[] args) throws SQLException {
        try (Connection conn = DriverManager.getConnection(args[0])) {
            call(conn, "SELECT broker_create_queue('jobs', if_not_exists => true)");
            conn.setAutoCommit(false);

            // A String is sent as varchar and byte[] as bytea. Other types need a cast.
            call(conn, "SELECT broker_enqueue(?, ?)", "jobs", "resize cat.png");
            call(conn, "SELECT broker_enqueue(?, ?)", "jobs", new byte[] {0, (byte) 0xff});
            call(conn, "SELECT broker_enqueue(?, ?::jsonb)", "jobs", "{\"id\": 7}");
            conn.commit();

            // Receive in the transaction that does the work. If that fails, the job comes back.
            System.out.println("rolled back: " + receive(conn, Duration.ofSeconds(5)));
            conn.rollback();
            for (int i = 0; i < 3; i++) {
                System.out.println("done: " + receive(conn, Duration.ofSeconds(5)));
                conn.commit();
            }

            // Under autocommit, which is JDBC's default, the receive commits before the work
            // starts, so a crash loses the job.
            conn.setAutoCommit(true);
            call(conn, "SELECT broker_enqueue(?, ?, delay => ?::interval)", "jobs", "fragile", "200 ms");
            System.out.println("at most once: " + receive(conn, Duration.ofSeconds(30)));
            System.out.println("left: " + receive(conn, Duration.ZERO));

            // A handle is a UUID, and the broker's errors have SQLSTATEs of their own.
            call(conn, "SELECT broker_create_service('Shop', broker_create_queue('shop', "
                    + "if_not_exists => true), '{DEFAULT}', if_not_exists => true)");
            UUID handle = (UUID) call(conn, "SELECT broker_begin_dialog(?, ?)", "Shop", "Shop");
            call(conn, "SELECT broker_end_conversation(?)", handle);
            try {
                call(conn, "SELECT broker_send(?, ?)", handle, "too late");
            } catch (SQLException error) {
                System.out.println("error: " + error.getSQLState());
            }
        }
    }

    /** The next job, as text or else in hexadecimal; null if none comes in time. */
    private static String receive(Connection conn, Duration wait) throws SQLException {
        try (PreparedStatement statement = conn.prepareStatement(
                "SELECT message_text, coalesce(message_body, '') AS message_body "
                        + "FROM broker_receive(?, wait => ?::interval)")) {
            statement.setString(1, "jobs");
            statement.setString(2, wait.toString());
            try (ResultSet row = statement.executeQuery()) {
                if (!row.next()) {
                    return null;
                }
                String text = row.getString("message_text");
                return text != null ? text : HexFormat.of().formatHex(row.getBytes("message_body"));
            }
        }
    }

    /** Runs a query of one row, and returns its first value. */
    private static Object call(Connection conn, String sql, Object... values) throws SQLException {
        try (PreparedStatement statement = conn.prepareStatement(sql)) {
            for (int i = 0; i < values.length; i++) {
                statement.setObject(i + 1, values[i]);
            }
            try (ResultSet row = statement.executeQuery()) {
                row.next();
                return row.getObject(1);
            }
        }
    }
}
