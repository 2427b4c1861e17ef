-- The queue and the table that the example workers use. A job's body is a number of pages.
SELECT broker_declare_queue('reports');
CREATE TABLE IF NOT EXISTS finished_reports (job bigint, pages integer);
