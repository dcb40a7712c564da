//! One inotify instance for all inbounds, as a user may have only a few. Its events are folded
//! into a bounded set for each.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use notify::event::{AccessKind, CreateKind, ModifyKind, RenameMode};
use notify::{Config, ErrorKind, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

/// Past this, a scan is cheaper than looking at each name.
const MAX_HINTS: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileEvent {
    /// Something happened to the name.
    Touched,
    /// It was written to, and not closed since.
    Writing,
    /// It was closed after writing, or the name has been freed.
    Closed,
}

/// What has happened in one inbound since it last asked.
#[derive(Debug, Default)]
pub struct PendingEvents {
    pub names: HashMap<OsString, FileEvent>,
    pub wants_scan: bool,
    /// Events were lost, so a close may have been missed.
    pub overflowed: bool,
    /// Why the folder, or one in it, could not be watched.
    pub watch_error: Option<String>,
}

pub struct EventQueue {
    pending: Mutex<PendingEvents>,
    wake: Box<dyn Fn() + Send + Sync>,
}

impl EventQueue {
    /// `wake` is called, from any thread, when there is something new to take.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { pending: Mutex::default(), wake: Box::new(wake) })
    }

    pub fn take(&self) -> PendingEvents {
        std::mem::take(&mut self.pending.lock())
    }

    fn ask_for_scan(&self, overflowed: bool) {
        let mut pending = self.pending.lock();
        pending.wants_scan = true;
        pending.overflowed |= overflowed;
        (self.wake)();
    }

    fn cannot_watch(&self, error: &notify::Error) {
        let cause = match &error.kind {
            ErrorKind::MaxFilesWatch => "the limit fs.inotify.max_user_watches is reached".to_owned(),
            ErrorKind::Io(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                "the limit fs.inotify.max_user_instances is reached".to_owned()
            }
            // The folder has gone, which the next scan reports.
            ErrorKind::PathNotFound => return,
            _ => error.to_string(),
        };
        self.pending.lock().watch_error = Some(cause);
        (self.wake)();
    }

    fn add(&self, name: &Path, hint: FileEvent) {
        let mut pending = self.pending.lock();
        if pending.names.len() >= MAX_HINTS && !pending.names.contains_key(name.as_os_str()) {
            drop(pending);
            return self.ask_for_scan(true);
        }
        let known = pending.names.entry(name.into()).or_insert(hint);
        if hint != FileEvent::Touched {
            *known = hint;
        }
        (self.wake)();
    }
}

type Routes = Mutex<HashMap<PathBuf, Arc<EventQueue>>>;

/// Sets watches from a thread of its own, as that blocks while a mount does. Where a folder
/// cannot be watched, or the system has no instance to spare, the inbound hears why, and its scans
/// find everything.
pub struct Events {
    changes: mpsc::Sender<Change>,
}

/// With no path, the inbound is no longer watched.
type Change = (Arc<EventQueue>, Option<(PathBuf, RecursiveMode)>);

impl Events {
    pub fn new() -> Self {
        let (changes, received) = mpsc::channel();
        let _ = std::thread::Builder::new().name("watches".into()).spawn(|| set_watches(received));
        Self { changes }
    }

    pub fn watch(&self, path: PathBuf, recursive: bool, queue: Arc<EventQueue>) {
        let mode = if recursive { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        let _ = self.changes.send((queue, Some((path, mode))));
    }

    pub fn forget(&self, queue: Arc<EventQueue>) {
        let _ = self.changes.send((queue, None));
    }
}

fn set_watches(changes: mpsc::Receiver<Change>) {
    let routes = Arc::<Routes>::default();
    // By default notify reports opens too, and our own reads would overflow its queue.
    let config = Config::default()
        .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE)
        .with_follow_symlinks(false);
    let handler_routes = Arc::clone(&routes);
    let handler = move |event: notify::Result<Event>| {
        let routes = handler_routes.lock();
        match event {
            Ok(event) => route(&routes, &event),
            // A new sub-folder could not be watched.
            Err(error) => (routes.iter().filter(|(root, _)| error.paths.iter().all(|path| path.starts_with(root))))
                .for_each(|(_, queue)| queue.cannot_watch(&error)),
        }
    };
    let mut watcher = RecommendedWatcher::new(handler, config);
    for (queue, watch) in changes {
        let watcher = match &mut watcher {
            Ok(watcher) => watcher,
            Err(error) => {
                queue.cannot_watch(error);
                continue;
            }
        };
        let old: Vec<_> = routes.lock().extract_if(|_, other| Arc::ptr_eq(other, &queue)).collect();
        old.iter().for_each(|(path, _)| _ = watcher.unwatch(path));
        if let Some((Ok(path), mode)) = watch.map(|(path, mode)| (path.canonicalize(), mode)) {
            routes.lock().insert(path.clone(), Arc::clone(&queue));
            if let Err(error) = watcher.watch(&path, mode) {
                queue.cannot_watch(&error);
            }
            // For what came before the watch did.
            queue.ask_for_scan(false);
        }
    }
}

fn route(routes: &HashMap<PathBuf, Arc<EventQueue>>, event: &Event) {
    if event.need_rescan() {
        return routes.values().for_each(|queue| queue.ask_for_scan(true));
    }
    let hint = match event.kind {
        // Its two halves came before it.
        EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => return,
        EventKind::Modify(ModifyKind::Data(_)) => FileEvent::Writing,
        EventKind::Access(AccessKind::Close(_)) | EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)) => {
            FileEvent::Closed
        }
        _ => FileEvent::Touched,
    };
    for path in &event.paths {
        let Some((root, queue)) = path.ancestors().find_map(|folder| routes.get_key_value(folder)) else { continue };
        match path.strip_prefix(root) {
            Ok(name) if !name.as_os_str().is_empty() && event.kind != EventKind::Create(CreateKind::Folder) => {
                queue.add(name, hint)
            }
            _ => queue.ask_for_scan(false),
        }
    }
}
