"""The broker from psycopg 3. Connects as the PG* environment variables say."""

from datetime import timedelta

import psycopg
from psycopg.types.json import Jsonb

RECEIVE = """SELECT message_text, coalesce(message_body, '') AS message_body
             FROM broker_receive(%s, wait => %s)"""


def receive(conn: psycopg.Connection[tuple[object, ...]], seconds: float) -> object:
    """The next job, as text or else as bytes; None if none comes in time."""
    row = conn.execute(RECEIVE, ["jobs", timedelta(seconds=seconds)]).fetchone()
    return None if row is None else row[0] or row[1]


with psycopg.connect(autocommit=True) as conn:
    conn.execute("SELECT broker_create_queue('jobs', if_not_exists => true)")

    # The parameter's type chooses the overload: text, bytea or jsonb.
    with conn.transaction():
        for body in ("resize cat.png", b"\x00\xff", Jsonb({"id": 7})):
            conn.execute("SELECT broker_enqueue(%s, %s)", ["jobs", body])

    # Receive in the transaction that does the work. If that fails, the job comes back.
    with conn.transaction():
        print("rolled back:", receive(conn, 5))
        raise psycopg.Rollback()
    for _ in range(3):
        with conn.transaction():
            print("done:", receive(conn, 5))

    # Under autocommit the receive commits before the work starts, so a crash loses the job.
    conn.execute("SELECT broker_enqueue(%s, %s, delay => %s)",
                 ["jobs", "fragile", timedelta(milliseconds=200)])
    print("at most once:", receive(conn, 30))
    print("left:", receive(conn, 0))

    # A handle is a uuid.UUID, and the broker's errors have SQLSTATEs of their own.
    conn.execute("SELECT broker_create_service('Shop', broker_create_queue('shop', "
                 "if_not_exists => true), '{DEFAULT}', if_not_exists => true)")
    [(handle,)] = conn.execute("SELECT broker_begin_dialog(%s, %s)", ["Shop", "Shop"])
    conn.execute("SELECT broker_end_conversation(%s)", [handle])
    try:
        conn.execute("SELECT broker_send(%s, %s)", [handle, "too late"])
    except psycopg.Error as error:
        print("error:", error.sqlstate)
