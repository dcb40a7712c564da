//! One inotify instance serves all inbounds, because the kernel allows a user only a few. Each inbound's
//! events are merged by name into a set of bounded size.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use notify::event::{AccessKind, CreateKind, ModifyKind, RenameMode};
use notify::{Config, ErrorKind, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

/// With more changed names than this, a full scan is cheaper than a stat of each name.
const MAX_PENDING_NAMES: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileEvent {
    /// Something happened to the name.
    Touched,
    /// The file was written to, and has not been closed since.
    Writing,
    /// The file was closed after writing, renamed or removed.
    Closed,
}

/// The events of one inbound since its queue was last emptied.
#[derive(Debug, Default)]
pub struct PendingEvents {
    pub names: HashMap<OsString, FileEvent>,
    pub wants_scan: bool,
    /// Events were lost, so a close may have been missed.
    pub overflowed: bool,
    /// Why the folder, or one in it, could not be watched.
    pub watch_error: Option<String>,
}

pub struct FileEventQueue {
    pending: Mutex<PendingEvents>,
    wake: Box<dyn Fn() + Send + Sync>,
}

impl FileEventQueue {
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

    fn add(&self, name: &Path, file_event: FileEvent) {
        let mut pending = self.pending.lock();
        if pending.names.len() >= MAX_PENDING_NAMES && !pending.names.contains_key(name.as_os_str()) {
            drop(pending);
            return self.ask_for_scan(true);
        }
        let known = pending.names.entry(name.into()).or_insert(file_event);
        if file_event != FileEvent::Touched {
            *known = file_event;
        }
        (self.wake)();
    }
}

type QueuesByRoot = Mutex<HashMap<PathBuf, Arc<FileEventQueue>>>;

/// Sets inotify watches from its own thread, because that call blocks on a mount that hangs. If a folder
/// cannot be watched, or no inotify instance is left, the inbound's queue gets the cause, and the periodic
/// scans find every file.
pub struct FolderWatcher {
    changes: mpsc::Sender<WatchChange>,
}

/// Replaces the watch that feeds `queue`.
struct WatchChange {
    queue: Arc<FileEventQueue>,
    /// `None` stops watching.
    target: Option<(PathBuf, RecursiveMode)>,
}

impl FolderWatcher {
    pub fn new() -> Self {
        let (changes, received) = mpsc::channel();
        let _ = std::thread::Builder::new().name("watches".into()).spawn(|| set_watches(received));
        Self { changes }
    }

    pub fn watch(&self, path: PathBuf, recursive: bool, queue: Arc<FileEventQueue>) {
        let mode = if recursive { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        let _ = self.changes.send(WatchChange { queue, target: Some((path, mode)) });
    }

    pub fn unwatch(&self, queue: Arc<FileEventQueue>) {
        let _ = self.changes.send(WatchChange { queue, target: None });
    }
}

fn set_watches(changes: mpsc::Receiver<WatchChange>) {
    let queues = Arc::<QueuesByRoot>::default();
    // By default notify reports opens too, and our own reads would overflow its queue.
    let config = Config::default()
        .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE)
        .with_follow_symlinks(false);
    let handler_queues = Arc::clone(&queues);
    let handler = move |event: notify::Result<Event>| {
        let queues = handler_queues.lock();
        match event {
            Ok(event) => dispatch(&queues, &event),
            // A new sub-folder could not be watched.
            Err(error) => {
                for (root, queue) in queues.iter() {
                    if error.paths.iter().all(|path| path.starts_with(root)) {
                        queue.cannot_watch(&error);
                    }
                }
            }
        }
    };
    let mut watcher = RecommendedWatcher::new(handler, config);
    for WatchChange { queue, target } in changes {
        let watcher = match &mut watcher {
            Ok(watcher) => watcher,
            Err(error) => {
                queue.cannot_watch(error);
                continue;
            }
        };
        let old: Vec<_> = queues.lock().extract_if(|_, other| Arc::ptr_eq(other, &queue)).collect();
        for (path, _) in &old {
            let _ = watcher.unwatch(path);
        }
        if let Some((path, mode)) = target
            && let Ok(path) = path.canonicalize()
        {
            queues.lock().insert(path.clone(), Arc::clone(&queue));
            if let Err(error) = watcher.watch(&path, mode) {
                queue.cannot_watch(&error);
            }
            // Files that arrived before the watch was set have had no event.
            queue.ask_for_scan(false);
        }
    }
}

fn dispatch(queues: &HashMap<PathBuf, Arc<FileEventQueue>>, event: &Event) {
    if event.need_rescan() {
        for queue in queues.values() {
            queue.ask_for_scan(true);
        }
        return;
    }
    let file_event = match event.kind {
        // notify has already sent the two halves of this rename as separate events.
        EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => return,
        EventKind::Modify(ModifyKind::Data(_)) => FileEvent::Writing,
        EventKind::Access(AccessKind::Close(_)) | EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)) => {
            FileEvent::Closed
        }
        _ => FileEvent::Touched,
    };
    for path in &event.paths {
        let Some((root, queue)) = path.ancestors().find_map(|folder| queues.get_key_value(folder)) else { continue };
        match path.strip_prefix(root) {
            Ok(name) if !name.as_os_str().is_empty() && event.kind != EventKind::Create(CreateKind::Folder) => {
                queue.add(name, file_event)
            }
            _ => queue.ask_for_scan(false),
        }
    }
}
