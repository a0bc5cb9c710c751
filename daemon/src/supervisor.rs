//! Gives each application its jobs, one at a time, and wakes it when it has asked to be.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use bpfapp_api::{Name, bus::Error};
use tokio::{sync::mpsc::UnboundedReceiver, task::JoinSet, time::sleep_until};

use crate::{
    app::{App, first_aid, owners_of_copies},
    board::Entry,
    commands::off_thread,
    context::Context,
    hooks::{HookId, Member},
    jobs::{Cause, Job, Task},
    pending::Ticket,
};

/// How long after the last pass the workers go and the store is collected.
const LULL: Duration = Duration::from_secs(2);
/// Tidying up is put off for no longer than this.
const LONGEST_UNTIDY: Duration = Duration::from_secs(10);
/// A pass that takes longer gets first aid when its targets change.
const BUSY: Duration = Duration::from_millis(50);
/// So many passes start at once. More would only contend for the processors and the heap.
const MOST_YOUNG_PASSES: usize = 12;
/// A pass that is older is waiting for something, and holds up no other. While passes keep ending, it
/// is more likely waiting for its turn at the processors, and stays young for longer.
const YOUNG: Duration = Duration::from_millis(20);
const YOUNG_IN_A_CROWD: Duration = Duration::from_millis(100);

struct Slot {
    entry: Arc<Entry>,
    /// Whether first aid is on its way.
    aid_due: Arc<AtomicBool>,
    /// `None` while a pass has it.
    app: Option<Box<App>>,
    queue: VecDeque<Job>,
    due: Option<Instant>,
}

pub struct Supervisor {
    context: Arc<Context>,
    slots: HashMap<Name, Slot>,
    /// The hooks of the applications that an earlier daemon left.
    adopted_hooks: BTreeMap<Name, Vec<(HookId, Member)>>,
    passes: JoinSet<Box<App>>,
    /// The applications that may have a job to start.
    waiting: VecDeque<Name>,
    /// The young passes, oldest first, each with the time at which it started.
    young: VecDeque<(Instant, Name)>,
    timers: BTreeSet<(Instant, Name)>,
    /// When the last pass ended, and the first since the last tidying.
    last_end: Instant,
    untidy_since: Option<Instant>,
}

impl Supervisor {
    /// Also returns every application that has a file or has left a trace.
    pub fn new(context: Arc<Context>) -> (Self, BTreeSet<Name>) {
        let adopted_hooks = context.hooks.memberships();
        let (mut names, _) = context.scan();
        names.extend(context.pins.applications().chain(context.store.applications()));
        // After a reboot, the first on an interface must know which XDP mode the others will need.
        for name in context.store.applications().filter(|name| !context.pins.current(name).exists())
        {
            if let Ok(record) = context.store.last_good(&name) {
                context.network.follow(&name, Some(&record.application));
            }
        }
        names.extend(adopted_hooks.keys().cloned().chain(owners_of_copies(&context.paths)));
        let (slots, passes, waiting, young, timers) = Default::default();
        let last_end = Instant::now();
        let untidy_since = Some(last_end);
        (
            Self {
                context,
                slots,
                adopted_hooks,
                passes,
                waiting,
                young,
                last_end,
                timers,
                untidy_since,
            },
            names,
        )
    }

    pub async fn run(mut self, mut jobs: UnboundedReceiver<Job>) {
        let mut arrived = Vec::new();
        loop {
            self.start_waiting();
            let next_turn = self.waiting.front().and(self.next_to_age());
            let next_timer = self.timers.first().map(|(at, _)| *at);
            let tidy_at =
                self.untidy_since.map(|first| (self.last_end + LULL).min(first + LONGEST_UNTIDY));
            tokio::select! {
                biased;
                _ = jobs.recv_many(&mut arrived, usize::MAX) => {
                    arrived.drain(..).for_each(|job| self.enqueue(job));
                    arrived.shrink_to(MOST_YOUNG_PASSES);
                }
                () = sleep_until_some(next_turn) => {}
                Some(finished) = self.passes.join_next() => {
                    self.finish(finished.expect("a pass catches its own panics"));
                }
                () = sleep_until_some(next_timer) => {
                    if let Some((_, name)) = self.timers.pop_first() {
                        self.context.jobs.wake(&name, Cause::TIMER);
                    }
                }
                () = sleep_until_some(tidy_at) => {
                    self.untidy_since = None;
                    let context = self.context.clone();
                    tokio::task::spawn_blocking(move || context.tidy());
                }
            }
        }
    }

    fn enqueue(&mut self, job: Job) {
        let name = job.name.clone();
        let slot = self.slots.entry(name.clone()).or_insert_with(|| {
            let hooks = self.adopted_hooks.remove(&name).unwrap_or_default();
            let app = App::new(name.clone(), self.context.clone(), hooks);
            if matches!(job.task, Task::Pass(_)) {
                app.announce();
            }
            Slot {
                entry: app.entry.clone(),
                aid_due: Arc::default(),
                app: Some(Box::new(app)),
                queue: VecDeque::new(),
                due: None,
            }
        });
        if slot.app.is_none()
            && matches!(job.task, Task::Pass(cause) if cause.has(Cause::TARGETS) && !cause.has(Cause::RELOAD))
            && !slot.aid_due.swap(true, Ordering::Relaxed)
        {
            let (context, entry, aid_due) =
                (self.context.clone(), slot.entry.clone(), slot.aid_due.clone());
            tokio::spawn(async move {
                tokio::time::sleep(BUSY).await;
                aid_due.store(false, Ordering::Relaxed);
                off_thread(&context, move |context| first_aid::give(context, &entry)).await;
            });
        }
        // A bare interface, or a client, does not wait for a directory full of new files.
        match job.task {
            Task::Pass(cause) if cause.has(Cause::FILES) => self.waiting.push_back(name),
            _ => self.waiting.push_front(name),
        }
        slot.queue.push_back(job);
    }

    /// When the oldest young pass stops being so.
    fn next_to_age(&self) -> Option<Instant> {
        let start = self.young.front()?.0;
        Some((start.max(self.last_end) + YOUNG).min(start + YOUNG_IN_A_CROWD))
    }

    fn start_waiting(&mut self) {
        let now = Instant::now();
        while self.next_to_age().is_some_and(|at| at <= now) {
            self.young.pop_front();
        }
        let mut starting = Vec::new();
        while self.young.len() < MOST_YOUNG_PASSES
            && let Some(name) = self.waiting.pop_front()
        {
            let can_start = self
                .slots
                .get(&name)
                .is_some_and(|slot| slot.app.is_some() && !slot.queue.is_empty());
            if can_start && self.young.iter().all(|(_, young)| *young != name) {
                self.young.push_back((now, name.clone()));
                // All are announced before any starts, so that the hooks expect them together.
                starting.push((name, self.context.hooks.expect_pass()));
            }
        }
        starting.into_iter().for_each(|(name, arrival)| self.start(&name, arrival));
    }

    /// Starts the application's next task. Passes that are queued become one.
    fn start(&mut self, name: &Name, arrival: Ticket) {
        let Some(slot) = self.slots.get_mut(name).filter(|slot| slot.app.is_some()) else {
            return;
        };
        let Some(Job { mut task, reply, unreported, .. }) = slot.queue.pop_front() else {
            return;
        };
        let (mut replies, mut unreported) = (Vec::from_iter(reply), vec![unreported]);
        while let Task::Pass(cause) = &mut task
            && let Some(&Job { task: Task::Pass(more), .. }) = slot.queue.front()
            && let Some(job) = slot.queue.pop_front()
        {
            *cause = *cause | more;
            replies.extend(job.reply);
            unreported.push(job.unreported);
        }
        let (Some(mut app), context) = (slot.app.take(), self.context.clone()) else {
            return;
        };
        self.passes.spawn_blocking(move || {
            let _active = context.activity.read();
            let answer = app.run(task, arrival, unreported);
            let last = replies.pop();
            for reply in replies {
                let _ = reply
                    .send(answer.as_ref().cloned().map_err(|error| Error::Failed(error.message())));
            }
            if let Some(reply) = last {
                let _ = reply.send(answer);
            }
            app.update_unit();
            app
        });
    }

    fn finish(&mut self, app: Box<App>) {
        let name = app.entry.name.clone();
        self.young.retain(|(_, young)| *young != name);
        let Some(slot) = self.slots.get_mut(&name) else {
            return;
        };
        if let Some(due) = std::mem::replace(&mut slot.due, app.due()) {
            self.timers.remove(&(due, name.clone()));
        }
        self.timers.extend(slot.due.map(|due| (due, name.clone())));
        self.last_end = Instant::now();
        self.untidy_since.get_or_insert(self.last_end);
        if app.is_gone() && slot.queue.is_empty() {
            app.stop_following();
            self.slots.remove(&name);
        } else {
            slot.app = Some(app);
            slot.queue.shrink_to_fit();
            self.waiting.extend(slot.queue.front().map(|_| name));
        }
    }
}

async fn sleep_until_some(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time.into()).await,
        None => std::future::pending().await,
    }
}
