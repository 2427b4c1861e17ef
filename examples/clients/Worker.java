import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Properties;

/** A worker for the queue that worker.sql creates. The argument is a JDBC URL. */
public final class Worker {
    private Worker() {}

    public static void main(String[] args) throws InterruptedException {
        // PgBouncer's transaction mode may not support prepared statements.
        Properties settings = new Properties();
        settings.setProperty("prepareThreshold", "0");

        // If the connection breaks, the lease runs out and the job is handed out again.
        while (true) {
            try (Connection conn = DriverManager.getConnection(args[0], settings)) {
                while (true) {
                    serveOne(conn);
                }
            } catch (SQLException error) {
                System.err.println("reconnecting: " + error.getMessage());
                Thread.sleep(1000);
            }
        }
    }

    private static void serveOne(Connection conn) throws SQLException, InterruptedException {
        execute(conn, "CALL broker_wait_any('{reports}', wait => '30 s')");
        try (PreparedStatement statement = conn.prepareStatement(
                "SELECT token, queuing_order, message_text FROM broker_lease('reports', lease => '5 s')");
                ResultSet lease = statement.executeQuery()) {
            if (lease.next()) {
                String token = lease.getString("token");
                try {
                    run(conn, token, lease.getLong("queuing_order"), lease.getString("message_text"));
                } catch (SQLException | RuntimeException error) {
                    execute(conn, "SELECT broker_nack(?, ?)", token, error.toString());
                }
            }
        }
    }

    private static void run(Connection conn, String token, long job, String body)
            throws SQLException, InterruptedException {
        int pages = Integer.parseInt(body);
        for (int page = 0; page < pages; page++) {
            Thread.sleep(100); // The slow work goes here, outside any transaction.
            if (!"ok".equals(execute(conn, "SELECT broker_extend(?)", token))) {
                throw new IllegalStateException("the job was cancelled, or its lease was lost");
            }
        }

        // The row and the job's end commit together, and only if the job is still ours.
        conn.setAutoCommit(false);
        try {
            if (Boolean.TRUE.equals(execute(conn, "SELECT broker_ack(?)", token))) {
                execute(conn, "INSERT INTO finished_reports VALUES (?, ?)", job, pages);
            }
            conn.commit();
        } finally {
            conn.rollback(); // After a commit this does nothing.
            conn.setAutoCommit(true);
        }
    }

    /** Runs a statement, and returns its first value if it has one. */
    private static Object execute(Connection conn, String sql, Object... values) throws SQLException {
        try (PreparedStatement statement = conn.prepareStatement(sql)) {
            for (int i = 0; i < values.length; i++) {
                statement.setObject(i + 1, values[i]);
            }
            ResultSet rows = statement.execute() ? statement.getResultSet() : null;
            return rows != null && rows.next() ? rows.getObject(1) : null;
        }
    }
}
