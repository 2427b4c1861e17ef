// A worker for the queue that worker.sql creates. Connects as the PG* variables say.

import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";

async function run(client, { token, queuing_order: job, message_text: body }) {
  if (!/^\d+$/.test(body)) {
    throw new Error("not a number of pages");
  }
  const pages = Number(body);
  for (let page = 0; page < pages; page++) {
    await sleep(100); // The slow work goes here, outside any transaction.
    const { rows: [{ state }] } = await client.query("SELECT broker_extend($1) AS state", [token]);
    if (state !== "ok") {
      throw new Error("the job was cancelled, or its lease was lost");
    }
  }

  // The row and the job's end commit together, and only if the job is still ours.
  await client.query("BEGIN");
  try {
    const { rows: [{ ours }] } = await client.query("SELECT broker_ack($1) AS ours", [token]);
    if (ours) {
      await client.query("INSERT INTO finished_reports VALUES ($1, $2)", [job, pages]);
    }
    await client.query("COMMIT");
  } catch (error) {
    await client.query("ROLLBACK");
    throw error;
  }
}

async function serve(client) {
  for (;;) {
    await client.query("CALL broker_wait_any('{reports}', wait => '30 s')");
    const { rows } = await client.query(
      "SELECT token, queuing_order, message_text FROM broker_lease('reports', lease => '5 s')");
    for (const lease of rows) {
      await run(client, lease).catch(
        (error) => client.query("SELECT broker_nack($1, $2)", [lease.token, String(error)]));
    }
  }
}

// If the connection breaks, the lease runs out and the job is handed out again.
for (;;) {
  const client = new pg.Client();

  // Without a listener, a connection that breaks between two queries would end the process.
  client.on("error", (error) => console.error(error.message));
  try {
    await client.connect();
    await serve(client);
  } catch (error) {
    console.error("reconnecting:", error.message);
  }
  await client.end();
  await sleep(1000);
}
