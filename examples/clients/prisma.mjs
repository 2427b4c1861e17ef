// The broker from Prisma. Connects as the PG* environment variables say.
//
// $queryRaw runs its statement and then fails if a column is of type void or regclass. So a
// call whose result is not needed goes through $executeRaw, and such a column is cast to text.

import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient } from "@prisma/client";

const prisma = new PrismaClient({ adapter: new PrismaPg({}) });

/**
 * Receives a message and passes it to work, in one transaction. If work throws, the message
 * comes back. Returns what work does, or null if no message comes in time.
 * @param {string} queue
 * @param {(message: any, tx: import("@prisma/client").Prisma.TransactionClient) => any} work
 */
function receive(queue, work) {
  // Prisma rolls back after its timeout, by default 5 s, which must cover the wait and the work.
  return prisma.$transaction(async (tx) => {
    const [message] = await tx.$queryRaw`SELECT * FROM broker_receive(${queue}, wait => '5 s')`;
    return message ? work(message, tx) : null;
  }, { timeout: 60_000 });
}

async function jobs() {
  await prisma.$executeRaw`CREATE TABLE IF NOT EXISTS thumbnails (source text PRIMARY KEY)`;
  await prisma.$executeRaw`SELECT broker_create_queue('jobs', if_not_exists => true)`;
  await prisma.$executeRaw`SELECT broker_alter_queue('jobs', on_poison => 'dead_letter', max_attempts => ${1})`;

  // Parameters have no type, so a body is text unless it is cast.
  await prisma.$transaction([
    prisma.$executeRaw`SELECT broker_enqueue(${"jobs"}, ${"cat.png"})`,
    prisma.$executeRaw`SELECT broker_enqueue(${"jobs"}, ${new Uint8Array([0, 0xff])}::bytea)`,
    prisma.$executeRaw`SELECT broker_enqueue(${"jobs"}, ${JSON.stringify({ id: 7 })}::jsonb)`,
  ]);

  // A job that fails as often as max_attempts allows is parked, until it is retried.
  await receive("jobs", (job) => { throw new Error(job.message_text); })
    .catch((error) => console.log("rolled back:", error.message));
  console.log("bytes:", await receive("jobs", (job) => [...job.message_body]));
  console.log("JSON:", await receive("jobs", (job) => JSON.parse(job.message_text)));
  const [letter] = await prisma.$queryRaw`
    SELECT queue::text, queuing_order, message_text FROM broker.dead_letters`;
  console.log("parked:", letter.queue, letter.message_text);
  const [{ retried }] = await prisma.$queryRaw`
    SELECT broker_retry(${letter.queue}, ${letter.queuing_order}) AS retried`;
  console.log("retried:", retried);

  // The row and the receive commit together.
  console.log("done:", await receive("jobs",
    (job, tx) => tx.thumbnail.create({ data: { source: job.message_text } })));

  // A long wait belongs outside a transaction.
  await prisma.$executeRaw`SELECT broker_enqueue(${"jobs"}, ${"later"}, delay => ${"200 ms"})`;
  await prisma.$executeRaw`CALL broker_wait(${"jobs"}, ${"30 s"})`;
  console.log("waited for:", await receive("jobs", (job) => job.message_text));
}

async function dialogs() {
  await prisma.$executeRaw`SELECT broker_create_service('Shop',
    broker_create_queue('shop', if_not_exists => true), '{DEFAULT}', if_not_exists => true)`;

  // A handle is a string.
  const [{ handle }] = await prisma.$queryRaw`SELECT broker_begin_dialog(${"Shop"}, ${"Shop"}) AS handle`;
  await prisma.$executeRaw`SELECT broker_send(${handle}, ${"hello"})`;
  for (const side of ["target", "initiator"]) {
    await receive("shop", async (message, tx) => {
      console.log(`${side} got:`, message.message_text ?? message.message_type_name);
      await tx.$executeRaw`SELECT broker_end_conversation(${message.conversation_handle})`;
    });
  }

  // Prisma's own code is P2010, and the SQLSTATE comes with it.
  await prisma.$executeRaw`SELECT broker_send(${handle}, ${"too late"})`
    .catch((error) => console.log("error:", error.meta.driverAdapterError.cause.code));
}

async function views() {
  // to_jsonb() makes every column of any view readable.
  const [{ row }] = await prisma.$queryRaw`
    SELECT to_jsonb(q) AS row FROM broker.service_queues AS q WHERE name = ${"jobs"}`;
  console.log("queue:", row.queue, row.on_poison, row.max_attempts);
}

try {
  await jobs();
  await dialogs();
  await views();
} finally {
  await prisma.$disconnect();
}
