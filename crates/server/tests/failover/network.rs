//! A server's links to the anchor and to the storage, which a test can cut.

use std::io;
use std::sync::{Arc, Mutex};

use sealstone::platform::{FileInfo, LockMode, LogFile, ReadFile, StorageLock, TableFile};
use sealstone::{Error, ErrorKind, Storage};
use sealstone_testkit::fakes::Stage;

type Rule = Arc<dyn Fn(Stage) -> bool + Send + Sync>;

/// Decides which calls pass. Clones share that.
#[derive(Clone, Default)]
pub struct Link(Arc<Mutex<Option<Rule>>>);

/// A storage or a log, at the far end of a link.
pub struct Remote<T> {
    pub link: Link,
    pub target: T,
}

impl Link {
    pub fn cut(&self) {
        self.set_rule(|_| false);
    }

    /// Calls take effect, and then fail.
    pub fn lose_answers(&self) {
        self.set_rule(|stage| matches!(stage, Stage::Before(_)));
    }

    pub fn heal(&self) {
        self.0.lock().unwrap().take();
    }

    pub fn set_rule(&self, rule: impl Fn(Stage) -> bool + Send + Sync + 'static) {
        *self.0.lock().unwrap() = Some(Arc::new(rule));
    }

    /// Runs `work` when a call next reaches `stage`. The link is whole from then on.
    pub fn once_at(&self, stage: Stage, work: impl Fn() + Send + Sync + 'static) {
        let link = self.clone();
        self.set_rule(move |reached| {
            if reached == stage {
                link.heal();
                work();
            }
            true
        });
    }

    pub fn passes(&self, stage: Stage) -> bool {
        let rule = self.0.lock().unwrap().clone();
        rule.is_none_or(|rule| rule(stage))
    }

    fn call<T>(&self, name: &'static str, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let pass = |stage| match self.passes(stage) {
            true => Ok(()),
            false => Err(io::Error::other(Error::new(ErrorKind::Unavailable, "the link is cut"))),
        };
        pass(Stage::Before(name))?;
        let value = call()?;
        pass(Stage::After(name))?;
        Ok(value)
    }
}

impl Storage for Remote<Arc<dyn Storage>> {
    fn location(&self) -> String {
        self.target.location()
    }

    fn create_table(&self, name: &str) -> io::Result<Box<dyn TableFile>> {
        self.link.call("create_table", || self.target.create_table(name))
    }

    fn create_log(&self, name: &str) -> io::Result<Box<dyn LogFile>> {
        let target = self.link.call("create_log", || self.target.create_log(name))?;
        Ok(Box::new(Remote { link: self.link.clone(), target }))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadFile>> {
        self.link.call("open", || self.target.open(name))
    }

    fn list(&self) -> io::Result<Vec<FileInfo>> {
        self.link.call("list", || self.target.list())
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.link.call("delete", || self.target.delete(name))
    }

    fn lock(&self, mode: LockMode) -> io::Result<StorageLock> {
        self.link.call("lock", || self.target.lock(mode))
    }
}

impl LogFile for Remote<Box<dyn LogFile>> {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        self.link.call("append", || self.target.append(bytes))
    }

    fn sync(&self) -> io::Result<()> {
        self.link.call("sync", || self.target.sync())
    }
}
