/*
 * command.c
 *	  Runs a job as a command.
 *
 * The command leads a process group of its own, and signals go to the whole group.  When the
 * command exits, the rest of the group is killed before the server hears that the job is over.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>
#ifdef HAVE_SYS_PRCTL_H
#include <sys/prctl.h>
#endif

#include "common/logging.h"

#include "guardian.h"
#include "job.h"
#include "options.h"
#include "source.h"
#include "worker.h"

/* How much of the end of the standard error is kept. */
#define KEPT_OUTPUT 2000

enum
{
	PIPE_INPUT,
	PIPE_ERRORS,
	PIPE_EXEC, /* carries errno if the command cannot be executed */
	PIPE_COUNT
};

typedef struct Process
{
	pid_t  pid;
	int	   ours[PIPE_COUNT]; /* -1 once closed */
	size_t written;
} Process;

/* The environment variables for a job's facts, and last the one for its database. */
static const char *const variables[] =
	{[FACT_QUEUE] = "BROKER_QUEUE=",	 [FACT_ID] = "BROKER_JOB_ID=",
	 [FACT_KEY] = "BROKER_KEY=",		 [FACT_MESSAGE_TYPE] = "BROKER_MESSAGE_TYPE=",
	 [FACT_ATTEMPT] = "BROKER_ATTEMPT=", [FACT_HEADERS] = "BROKER_HEADERS=",
	 [FACT_TOKEN] = "BROKER_TOKEN=",	 "BROKER_DATABASE="};

#define VARIABLE_COUNT ((int) lengthof(variables))

extern char **environ;

static char	 *program;
static char **environment; /* those variables, and then the inherited ones */
static pid_t  guardian;

static void
set_variables(const Job *job)
{
	for (int i = 0; i < VARIABLE_COUNT; i++)
	{
		const char *value = i <= FACT_TOKEN ? job->facts[i] : job->source->taker.conninfo;

		pg_free(environment[i]);
		environment[i] = psprintf("%s%s", variables[i], value != NULL ? value : "");
	}
}

static void
feed_input(int fd, int events, void *arg)
{
	Job		*job = arg;
	Process *process = job->run;
	ssize_t	 count =
		write(fd, job->body + process->written, job->body_length - process->written);

	if (count > 0)
		process->written += count;

	/* A command need not read all of its input. */
	if (process->written == job->body_length || (count < 0 && errno != EAGAIN))
		loop_close(&process->ours[PIPE_INPUT]);
}

/* One read takes all that a pipe of the usual size holds. */
static void
read_errors(int fd, int events, void *arg)
{
	Job		  *job = arg;
	Process	  *process = job->run;
	StringInfo output = &job->output;
	char	   buffer[65536];
	ssize_t	   count = read(fd, buffer, sizeof(buffer));

	if (count > 0)
	{
		int taken = Min((int) count, KEPT_OUTPUT);
		int kept = Min(output->len, KEPT_OUTPUT - taken);

		memmove(output->data, output->data + output->len - kept, kept);
		output->len = kept;
		appendBinaryStringInfo(output, buffer + count - taken, taken);
	}
	else if (count == 0 || errno != EAGAIN)
		loop_close(&process->ours[PIPE_ERRORS]);
}

/*
 * Runs in the child process.  Another thread may have held a lock of the C library at the
 * time of the fork, so this makes only system calls.
 */
static void
execute(const Job *job, const int theirs[PIPE_COUNT])
{
	sigset_t none;
	int		 error;

#ifdef PR_SET_PDEATHSIG
	/* This stops at least the command itself if the guardian is killed with the worker. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
	if (setpgid(0, 0) == 0 && guardian_watch(getpid(), job_deadline(job)) &&
		dup2(theirs[PIPE_INPUT], STDIN_FILENO) >= 0 &&
		(options.activate || dup2(theirs[PIPE_ERRORS], STDERR_FILENO) >= 0))
	{
		set_signal(SIGINT, SIG_DFL);
		set_signal(SIGTERM, SIG_DFL);
		set_signal(SIGPIPE, SIG_DFL);
		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		execve(program, options.command, environment);
	}
	error = errno;
	_exit(write(theirs[PIPE_EXEC], &error, sizeof(error)) < 0 ? EX_OSERR : EXIT_FAILURE);
}

static void
release(Job *job)
{
	Process *process = job->run;

	for (int i = 0; i < PIPE_COUNT; i++)
		loop_close(&process->ours[i]);
	pg_free(process);
	job->run = NULL;
}

static bool
is_executable(const char *path)
{
	struct stat file;

	return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

/* The system's own words for these errors do not say that a script's first line is at fault. */
static const char *
advice_on(int error)
{
	if (error == ENOENT && is_executable(program))
		return " (its interpreter is missing, or its first line has a Windows line end)";
	if (error == ENOEXEC)
		return " (a script must start with \"#!\", with no byte order mark before that)";
	return "";
}

/*
 * Ends a job whose command could not be started.  That counts as the job's failure only
 * if its facts are too large for the environment.  A shortage of resources pauses the
 * worker, and any other error ends it.
 */
static void
end_unstarted(Job *job, int error)
{
	char *reason = psprintf("could not start the command: %s", strerror(error));

	release(job);
	job_end(job, error == E2BIG ? OUTCOME_FAILED : OUTCOME_HANDED_BACK, reason);
	if (error == EAGAIN || error == ENOMEM || error == EMFILE || error == ENFILE ||
		error == ETXTBSY)
		jobs_pause(SECOND);
	else if (error != E2BIG)
		worker_fail("could not execute \"%s\": %s%s", program, strerror(error),
					advice_on(error));
	pg_free(reason);
}

static bool
open_pipes(int ours[PIPE_COUNT], int theirs[PIPE_COUNT])
{
	for (int i = 0; i < PIPE_COUNT; i++)
		ours[i] = theirs[i] = -1;
	for (int i = 0; i < PIPE_COUNT; i++)
	{
		int ends[2];

		if (!pipe_open(ends))
			return false;
		ours[i] = ends[i == PIPE_INPUT];
		theirs[i] = ends[i != PIPE_INPUT];
		if (!pg_set_noblock(ours[i]))
			return false;
	}
	return true;
}

static void
command_start(Job *job)
{
	Process *process = job->run = pg_malloc0(sizeof(Process));
	int		 theirs[PIPE_COUNT];
	sigset_t all;
	sigset_t before;
	int		 error;

	/* The child must not run the worker's signal handlers. */
	set_variables(job);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	process->pid = open_pipes(process->ours, theirs) ? fork() : -1;
	error = errno;
	if (process->pid == 0)
		execute(job, theirs);
	pthread_sigmask(SIG_SETMASK, &before, NULL);

	for (int i = 0; i < PIPE_COUNT; i++)
		loop_close(&theirs[i]);
	if (process->pid < 0)
	{
		end_unstarted(job, error);
		return;
	}

	/*
	 * The child does this too.  Whichever runs first, the group exists before it is
	 * signalled.
	 */
	(void) setpgid(process->pid, process->pid);
	loop_watch(process->ours[PIPE_ERRORS], POLLIN, read_errors, job);
	if (job->body_length > 0)
		loop_watch(process->ours[PIPE_INPUT], POLLOUT, feed_input, job);
	else
		loop_close(&process->ours[PIPE_INPUT]);
}

static void
command_stop(Job *job, bool by_force)
{
	kill(-((Process *) job->run)->pid, by_force ? SIGKILL : SIGTERM);
}

static void
command_renewed(Job *job)
{
	(void) guardian_watch(((Process *) job->run)->pid, job_deadline(job));
}

static void
end_exited(Job *job, const siginfo_t *death)
{
	Process *process = job->run;
	int		 status = death->si_status;
	Outcome	 outcome = OUTCOME_FAILED;
	char	 reason[100];
	int		 error;

	if (read(process->ours[PIPE_EXEC], &error, sizeof(error)) == sizeof(error))
	{
		end_unstarted(job, error);
		return;
	}
	if (process->ours[PIPE_ERRORS] >= 0)
		read_errors(process->ours[PIPE_ERRORS], POLLIN, job);
	release(job);

	if (death->si_code != CLD_EXITED)
		snprintf(reason, sizeof(reason), "terminated by signal %d (%s)", status,
				 pg_strsignal(status));
	else
	{
		snprintf(reason, sizeof(reason), "exit status %d", status);
		if (status == EX_OK)
			outcome = OUTCOME_DONE;
		else if (status == EX_TEMPFAIL)
			outcome = OUTCOME_POSTPONED;
		else if (status == EX_DATAERR)
			outcome = OUTCOME_GIVEN_UP;
		job->output_is_error = job->outcome == OUTCOME_NONE;
	}
	job->retry_after = DEFAULT_RETRY_AFTER;
	job_end(job, outcome, outcome == OUTCOME_DONE ? NULL : reason);
}

/*
 * Ends the jobs whose commands have exited.  If the worker is the first process of a
 * container, it also inherits orphaned processes, and must reap those too.
 */
static void
reap_children(void)
{
	for (;;)
	{
		siginfo_t death = {0};
		Job		 *job = jobs;

		/*
		 * Do not reap the process yet.  Until then, its number cannot be given to another
		 * process group, so it is safe to kill the group.
		 */
		if (waitid(P_ALL, 0, &death, WEXITED | WNOHANG | WNOWAIT) != 0 ||
			death.si_pid == 0)
			return;
		while (job != NULL &&
			   (job->run == NULL || ((Process *) job->run)->pid != death.si_pid))
			job = job->next;
		if (job != NULL)
		{
			command_stop(job, true);
			guardian_forget(death.si_pid);
			end_exited(job, &death);
		}
		else if (death.si_pid == guardian)
		{
			worker_fail("the guardian process has died");
			worker_end_grace();
		}
		(void) waitpid(death.si_pid, NULL, 0);
	}
}

/* Searches PATH at the start, so that a wrong name is reported before the first job comes. */
static char *
find_program(const char *name)
{
	const char *path = getenv("PATH");

	if (strchr(name, '/') != NULL)
	{
		if (!is_executable(name))
			usage_error("\"%s\" is not an executable file", name);
		return pg_strdup(name);
	}
	while (path != NULL)
	{
		int	  length = (int) strcspn(path, ":");
		char *candidate = psprintf("%.*s%s/%s", length, path, length ? "" : ".", name);

		if (is_executable(candidate))
			return candidate;
		pg_free(candidate);
		path = path[length] == ':' ? path + length + 1 : NULL;
	}
	usage_error("command \"%s\" was not found in PATH", name);
}

static void
copy_environment(void)
{
	int count = 0;

	while (environ[count] != NULL)
		count++;
	environment = pg_malloc0((VARIABLE_COUNT + count + 1) * sizeof(char *));
	count = VARIABLE_COUNT;
	for (char **entry = environ; *entry != NULL; entry++)
	{
		bool is_ours = false;

		for (int i = 0; i < VARIABLE_COUNT; i++)
			is_ours |= strncmp(*entry, variables[i], strlen(variables[i])) == 0;
		if (!is_ours)
			environment[count++] = *entry;
	}
}

const Runner *
commands_setup(void)
{
	static const Runner runner = {command_start, command_stop, command_renewed,
								  reap_children};

	program = find_program(options.command[0]);
	copy_environment();
	guardian = guardian_start();
	return &runner;
}
