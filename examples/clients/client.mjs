// The broker from node-postgres. Connects as the PG* environment variables say.

import pg from "pg";

const client = new pg.Client();

/**
 * The next job, as text or else as bytes; null if none comes in time.
 * @param {string} wait an interval
 * @returns {Promise<string | Buffer | null>}
 */
async function receive(wait) {
  const { rows } = await client.query(
    "SELECT message_text, coalesce(message_body, '') AS message_body FROM broker_receive($1, wait => $2)", ["jobs", wait]);
  return rows.length === 0 ? null : rows[0].message_text ?? rows[0].message_body;
}

await client.connect();
try {
  await client.query("SELECT broker_create_queue('jobs', if_not_exists => true)");

  // Parameters have no type, so a body is text unless it is cast. A Buffer needs ::bytea.
  await client.query("BEGIN");
  await client.query("SELECT broker_enqueue($1, $2)", ["jobs", "resize cat.png"]);
  await client.query("SELECT broker_enqueue($1, $2::bytea)", ["jobs", Buffer.from([0, 0xff])]);
  await client.query("SELECT broker_enqueue($1, $2::jsonb)", ["jobs", { id: 7 }]);
  await client.query("COMMIT");

  // Receive in the transaction that does the work. If that fails, the job comes back.
  await client.query("BEGIN");
  console.log("rolled back:", await receive("5 s"));
  await client.query("ROLLBACK");
  for (let i = 0; i < 3; i++) {
    await client.query("BEGIN");
    console.log("done:", await receive("5 s"));
    await client.query("COMMIT");
  }

  // Without BEGIN the receive commits before the work starts, so a crash loses the job.
  await client.query("SELECT broker_enqueue($1, $2, delay => $3)", ["jobs", "fragile", "200 ms"]);
  console.log("at most once:", await receive("30 s"));
  console.log("left:", await receive("0"));

  // A handle is a string, and the broker's errors have SQLSTATEs of their own.
  await client.query(`SELECT broker_create_service('Shop', broker_create_queue('shop',
    if_not_exists => true), '{DEFAULT}', if_not_exists => true)`);
  const { rows: [{ handle }] } =
    await client.query("SELECT broker_begin_dialog($1, $2) AS handle", ["Shop", "Shop"]);
  await client.query("SELECT broker_end_conversation($1)", [handle]);
  await client.query("SELECT broker_send($1, $2)", [handle, "too late"])
    .catch((error) => console.log("error:", error.code));
} finally {
  await client.end();
}
