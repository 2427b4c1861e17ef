"""A worker for the queue that worker.sql creates. Connects as the PG* variables say."""

import sys
import time

import psycopg

Connection = psycopg.Connection[tuple[object, ...]]


def run(conn: Connection, token: object, job: object, body: object) -> None:
    pages = int(str(body))
    for _ in range(pages):
        time.sleep(0.1)  # The slow work goes here, outside any transaction.
        if conn.execute("SELECT broker_extend(%s)", [token]).fetchone() != ("ok",):
            raise RuntimeError("the job was cancelled, or its lease was lost")

    # The row and the job's end commit together, and only if the job is still ours.
    with conn.transaction():
        if conn.execute("SELECT broker_ack(%s)", [token]).fetchone() == (True,):
            conn.execute("INSERT INTO finished_reports VALUES (%s, %s)", [job, pages])


def serve(conn: Connection) -> None:
    while True:
        conn.execute("CALL broker_wait_any('{reports}', wait => '30 s')")
        for token, job, body in conn.execute("""SELECT token, queuing_order, message_text
                                                FROM broker_lease('reports', lease => '5 s')"""):
            try:
                run(conn, token, job, body)
            except Exception as error:
                conn.execute("SELECT broker_nack(%s, %s)", [token, repr(error)])


# If the connection breaks, the lease runs out and the job is handed out again.
while True:
    try:
        # PgBouncer's transaction mode may not support prepared statements.
        with psycopg.connect(autocommit=True, prepare_threshold=None) as connection:
            serve(connection)
    except psycopg.Error as error:
        print("reconnecting:", error, file=sys.stderr)
        time.sleep(1)
