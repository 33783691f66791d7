use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, StdoutLock, Write};
use std::path::Path;

use sealstone::{Db, Iter, RootKey};

use crate::arguments::{Access, Arguments, Command};
use crate::escape::{Layout, write_escaped};
use crate::failure::{Code, Failure};
use crate::{import, note, record};

type Output = BufWriter<StdoutLock<'static>>;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Read,
    Write,
    Create,
}

pub fn run(Arguments { access, command }: Arguments) -> Result<(), Failure> {
    match command {
        Command::Keygen { file } => Ok(RootKey::generate()?.save(file)?),
        Command::Put { dir, key, value } => access.with_store(&dir, Mode::Create, |db| {
            Ok(db.put(key.as_encoded_bytes(), value.as_encoded_bytes())?)
        }),
        Command::Get { dir, key, raw } => {
            let value =
                access.with_store(&dir, Mode::Read, |db| Ok(db.get(key.as_encoded_bytes())?))?;
            let value =
                value.ok_or_else(|| Failure::new(Code::NotFound, "the key was not found"))?;
            print(|out| {
                match !raw && io::stdout().is_terminal() {
                    true => write_escaped(out, &value, Layout::Lines)?,
                    false => out.write_all(&value)?,
                }
                if raw { Ok(()) } else { out.write_all(b"\n") }
            })
        }
        Command::Delete { dir, key } => {
            access.with_store(&dir, Mode::Write, |db| Ok(db.delete(key.as_encoded_bytes())?))
        }
        Command::Scan { dir, prefix } => access.with_store(&dir, Mode::Read, |db| {
            print_entries(
                db.prefix(prefix.unwrap_or_default().as_encoded_bytes()),
                |out, key, value| {
                    write_escaped(out, key, Layout::OneField)?;
                    out.write_all(b"\t")?;
                    write_escaped(out, value, Layout::OneField)?;
                    out.write_all(b"\n")
                },
            )
        }),
        Command::Import { dir, file } => {
            let (input, name) = open_input(&file)?;
            let count =
                access.with_store(&dir, Mode::Create, |db| import::import(db, input, &name))?;
            note(&format!("imported {count} {}", if count == 1 { "entry" } else { "entries" }));
            Ok(())
        }
        Command::Export { dir } => {
            access.with_store(&dir, Mode::Read, |db| print_entries(db.iter(), record::write))
        }
        Command::Verify { dir } => {
            access.with_store(&dir, Mode::Read, |db| Ok(db.verify()?))?;
            let freshness = match access.expect {
                Some(_) => "and the store is at least as new as the heartbeat",
                None => "but only --expect can tell whether this is the latest copy",
            };
            print(|out| writeln!(out, "ok: every live byte is genuine, {freshness}"))
        }
        Command::Heartbeat { dir } => {
            let heartbeat = access.with_store(&dir, Mode::Write, |db| Ok(db.heartbeat()?))?;
            print(|out| writeln!(out, "{heartbeat}"))
        }
    }
}

impl Access {
    /// Closes the store whatever `work` returns, so that what it committed is durable.
    fn with_store<T>(
        &self,
        dir: &Path,
        mode: Mode,
        work: impl FnOnce(&Db) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut builder =
            Db::builder().read_only(mode == Mode::Read).create_if_missing(mode == Mode::Create);
        if let Some(heartbeat) = &self.expect {
            builder = builder.expect_heartbeat(heartbeat.clone());
        }
        let db = builder.open(dir, &self.key()?)?;
        let torn_bytes = db.open_report().torn_wal_bytes + db.open_report().torn_manifest_bytes;
        if torn_bytes > 0 {
            note(&format!(
                "ignored {torn_bytes} bytes at the end of a log, as a crash leaves them"
            ));
        }
        match (work(&db), db.close()) {
            (outcome, Ok(())) => outcome,
            (Ok(_), Err(error)) => Err(error.into()),
            (Err(failure), Err(error)) => {
                Err(failure.reworded(|first| format!("{first}\nClosing failed too: {error}")))
            }
        }
    }

    fn key(&self) -> Result<RootKey, Failure> {
        let path = self.key_file.as_ref().ok_or_else(|| {
            let message = "no key was given; pass --key-file FILE or set SEALSTONE_KEY_FILE \
                           (`sealstone keygen FILE` makes a key)";
            Failure::new(Code::BadInput, message)
        })?;
        RootKey::from_file(path).map_err(|error| Failure::new(Code::BadInput, error.to_string()))
    }
}

/// The input, and its name for messages.
fn open_input(path: &Path) -> Result<(Box<dyn Read>, String), Failure> {
    if path == Path::new("-") {
        return Ok((Box::new(io::stdin().lock()), "standard input".into()));
    }
    let name = path.to_string_lossy().escape_debug().to_string();
    let file =
        if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { File::open(path) };
    let file = file.map_err(|cause| {
        Failure::new(
            Code::BadInput,
            sealstone::Error::io(format_args!("read {name}"), &cause).to_string(),
        )
    })?;
    Ok((Box::new(file), name))
}

fn output() -> Output {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

fn print(write: impl FnOnce(&mut Output) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = output();
    write(&mut out).and_then(|()| out.flush()).map_err(Failure::of_output)
}

fn print_entries(
    entries: Iter,
    write: impl Fn(&mut Output, &[u8], &[u8]) -> io::Result<()>,
) -> Result<(), Failure> {
    let mut out = output();
    for entry in entries {
        let incomplete = |error| {
            Failure::from(error).reworded(|cause| format!("the output is incomplete: {cause}"))
        };
        let (key, value) = entry.map_err(incomplete)?;
        write(&mut out, &key, &value).map_err(Failure::of_output)?;
    }
    out.flush().map_err(Failure::of_output)
}
