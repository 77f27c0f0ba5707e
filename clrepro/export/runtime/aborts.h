/* ---- The stacks of an abort() that a driver has a handler for ----
 *
 * LLVM's handler returns, and abort() then ends the process with no handler at all. So a worker keeps its own
 * handler installed, and calls the driver's from there. The driver sees what it would in an application.
 */
#if defined(__GLIBC__) && defined(REPRO_STACK_SIGNAL)

int __sigaction(int number, const struct sigaction *action, struct sigaction *earlier);

static struct sigaction repro_drivers_abort_action;

static void repro_on_abort(int number, siginfo_t *info, void *context)
{
    static REPRO_THREAD_LOCAL void *first_context; /* the driver's handler may raise the signal again */
    struct sigaction drivers = repro_drivers_abort_action;
    first_context = first_context ? first_context : context;
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    if (drivers.sa_flags & SA_RESETHAND)
        repro_drivers_abort_action.sa_handler = SIG_DFL;
    if (drivers.sa_handler != SIG_DFL && drivers.sa_handler != SIG_IGN && drivers.sa_sigaction != repro_note_stack) {
        if (drivers.sa_flags & SA_SIGINFO)
            drivers.sa_sigaction(number, info, context);
        else
            drivers.sa_handler(number);
    }
    sigprocmask(SIG_SETMASK, &mask, NULL); /* which LLVM's handler has cleared */
    repro_note_stack(number, info, first_context);
}

/* Takes the C library's place, for the drivers too. */
int sigaction(int number, const struct sigaction *action, struct sigaction *earlier)
{
    if (number != SIGABRT || repro_role != REPRO_WORKER)
        return __sigaction(number, action, earlier);
    struct sigaction wanted = action ? *action : repro_drivers_abort_action, own = wanted;
    if (earlier)
        *earlier = repro_drivers_abort_action;
    repro_drivers_abort_action = wanted;
    own.sa_sigaction = repro_on_abort;
    own.sa_flags = (wanted.sa_flags | SA_SIGINFO) & ~(int)SA_RESETHAND;
    sigaddset(&own.sa_mask, REPRO_STACK_SIGNAL);
    return action ? __sigaction(number, &own, NULL) : 0;
}

#endif
