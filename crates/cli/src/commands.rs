use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

use sealstone::{Builder, Db, Enrolment, ErrorKind, RootKey, SalvageReport};

use crate::access::{Mode, note_torn_bytes, with_open};
use crate::arguments::{Access, Arguments, Command};
use crate::escape::{Layout, write_escaped};
use crate::failure::{Code, Failure};
use crate::output::{print, print_entries, write_row};
use crate::places::bucket;
use crate::{attest, host, import, keys, keyspaces, note, proofs, record, serve, stats};

pub fn run(Arguments { access, command }: Arguments) -> Result<(), Failure> {
    if access.keyspace.is_some() && !command.works_in_one_keyspace() {
        let message = "--keyspace does not apply to this command; leave it out";
        return Err(Failure::new(Code::BadInput, message));
    }
    let existing = |db: &Db| access.existing_keyspace(db, Code::BadInput);
    let places = &access.places;
    let open = |builder, dir: &Path| places.open(builder, dir, &access.key()?);
    match command {
        Command::Keygen { file } => Ok(RootKey::generate()?.save(file)?),
        Command::Init { dir, recovery_key_file, proofs } => {
            init(&access, &dir, recovery_key_file.as_deref(), proofs)
        }
        Command::Proof(command) => proofs::run(&access, command),
        Command::Put { dir, key, value } => access.with_store(&dir, Mode::Create, |db| {
            Ok(access.keyspace(db)?.put(key.as_encoded_bytes(), value.as_encoded_bytes())?)
        }),
        Command::Get { dir, key, raw } => get(&access, &dir, key.as_encoded_bytes(), raw),
        Command::Delete { dir, key } => access
            .with_store(&dir, Mode::Write, |db| Ok(existing(db)?.delete(key.as_encoded_bytes())?)),
        Command::Scan { dir, prefix } => access.with_store(&dir, Mode::Read, |db| {
            let entries = existing(db)?.prefix(prefix.unwrap_or_default().as_encoded_bytes());
            print_entries(entries, |out, key, value| write_row(out, &[key, value]))
        }),
        Command::Import { dir, file } => {
            let (input, name) = open_input(&file)?;
            let count = access.with_store(&dir, Mode::Create, |db| {
                import::import(db, &access.keyspace(db)?, input, &name)
            })?;
            note(&format!("imported {count} {}", if count == 1 { "entry" } else { "entries" }));
            Ok(())
        }
        Command::Export { dir } => access.with_store(&dir, Mode::Read, |db| {
            if access.keyspace.is_none() && db.keyspace_names()?.len() > 1 {
                note("this is only the default keyspace; export the others with --keyspace");
            }
            print_entries(existing(db)?.iter(), record::write)
        }),
        Command::Verify { dir } => {
            access.with_store(&dir, Mode::Read, |db| Ok(db.verify()?))?;
            access.report_verified("store")
        }
        Command::Heartbeat { dir } => {
            let heartbeat = access.with_store(&dir, Mode::Write, |db| Ok(db.heartbeat()?))?;
            print(|out| writeln!(out, "{heartbeat}"))
        }
        Command::Stats { dir } => access.with_store(&dir, Mode::Read, |db| {
            let (mut stats, chosen) = (db.stats()?, existing(db)?);
            stats
                .keyspaces
                .retain(|shown| access.keyspace.is_none() || shown.name == chosen.name());
            print(|out| stats::write(out, &stats, db.open_report()))
        }),
        Command::Compact { dir, offloading } => {
            with_open(open(offloading.apply(&access, access.builder(Mode::Write)?)?, &dir)?, |db| {
                Ok(db.compact()?)
            })
        }
        Command::Compactor(options) => crate::compactor::run(&access, &options),
        Command::Backup { dir, dest } => {
            let heartbeat = access.with_store(&dir, Mode::Write, |db| match bucket(&dest) {
                Some(_) => Ok(db.backup_to_storage(places.other_storage(&dest, true)?)?),
                None => Ok(db.backup(&dest)?),
            })?;
            print(|out| writeln!(out, "{heartbeat}"))
        }
        Command::Restore { backup, dir } => {
            let (builder, key) = (access.builder(Mode::Write)?, access.key()?);
            let db = match bucket(&backup).or(bucket(&dir)) {
                Some(_) => builder.restore_storage(
                    places.other_storage(&backup, false)?,
                    places.storage(&dir, true)?,
                    &key,
                ),
                None => builder.restore(&backup, &dir, &key),
            }?;
            let heartbeat = with_open(db, |db| Ok(db.heartbeat()?))?;
            if access.anchor.is_none() {
                note("no --anchor was given, so the restored store has none");
            }
            print(|out| writeln!(out, "{heartbeat}"))
        }
        Command::Salvage { dir, dest } => {
            let (builder, key) = (access.builder(Mode::Write)?, access.key()?);
            let report = match bucket(&dir).or(bucket(&dest)) {
                Some(_) => builder.salvage_storage(
                    places.storage(&dir, false)?,
                    places.other_storage(&dest, true)?,
                    &key,
                ),
                None => builder.salvage(&dir, &dest, &key),
            };
            print_salvage(&access, &report?)
        }
        Command::Keyspace(command) => keyspaces::run(&access, command),
        Command::Serve(options) => serve::run(&access, *options),
        Command::Volume(command) => crate::volume::run(&access, command),
        Command::Host(options) => host::run(options),
        Command::Attest(options) => attest::run(&access, &options),
        Command::Key(command) => keys::run(&access, command),
        Command::Reencrypt { dir, file, older_than, rate } => {
            let builder = access.builder(Mode::Write)?.reencryption_rate(rate as usize);
            with_open(open(builder, &dir)?, |db| match (file, older_than) {
                (Some(file), _) if db.reencrypt_file(&file)? => Ok(()),
                (Some(_), _) => {
                    Err(Failure::new(Code::NotFound, "the store no longer uses that file or key"))
                }
                (None, Some(age)) => Ok(db.reencrypt_older_than(age)?),
                (None, None) => Ok(db.reencrypt()?),
            })
        }
        Command::Enrol { dir, accept_rollback } => {
            let enrolment = if accept_rollback { Enrolment::Replace } else { Enrolment::IfEmpty };
            with_open(open(access.builder(Mode::Write)?.enrol(enrolment), &dir)?, |_| Ok(()))
        }
    }
}

fn init(
    access: &Access,
    dir: &Path,
    recovery_key_file: Option<&Path>,
    proofs: bool,
) -> Result<(), Failure> {
    let recovery = recovery_key_file.map(keys::read_key).transpose()?;
    let (builder, key) = (access.builder(Mode::Create)?, access.key()?);
    match access.places.try_open(builder.clone().read_only(true), dir, &key)? {
        Err(error) if error.kind() == ErrorKind::NotAStore => {}
        Err(error) => return Err(error.into()),
        Ok(_) => {
            let message = format!("{dir:?} holds a store already; choose an empty directory");
            return Err(Failure::new(Code::BadInput, message));
        }
    }
    let builder = builder.default_keyspace(sealstone::KeyspaceOptions::new().proofs(proofs));
    with_open(
        access.places.open(recovery.iter().fold(builder, Builder::recovery_key), dir, &key)?,
        |_| Ok(()),
    )
}

fn get(access: &Access, dir: &Path, key: &[u8], raw: bool) -> Result<(), Failure> {
    let value = access.with_store(dir, Mode::Read, |db| {
        Ok(access.existing_keyspace(db, Code::NotFound)?.get(key)?)
    })?;
    let value = value.ok_or_else(|| Failure::new(Code::NotFound, "the key was not found"))?;
    print(|out| {
        match !raw && io::stdout().is_terminal() {
            true => write_escaped(out, &value, Layout::Lines)?,
            false => out.write_all(&value)?,
        }
        if raw { Ok(()) } else { out.write_all(b"\n") }
    })
}

fn print_salvage(access: &Access, report: &SalvageReport) -> Result<(), Failure> {
    for fault in &report.faults {
        // Its advice, to restore a copy, comes too late here.
        let message = fault.to_string();
        note(message.rsplit_once("; ").map_or(&message, |(finding, _)| finding));
    }
    note_torn_bytes(report.torn_bytes);
    note(&match report.doubts.len() {
        _ if report.may_lack_commits => {
            "salvaged what verifies, but whole commits may be missing, so every key is in doubt"
                .into()
        }
        0 => "salvaged everything".into(),
        1 => "salvaged all but 1 key range, where keys may be missing or out of date".into(),
        count => {
            format!("salvaged all but {count} key ranges, where keys may be missing or out of date")
        }
    });
    if access.reference().is_none() {
        note("only --expect or --anchor can tell whether the latest commits are among them");
    } else if access.anchor.is_some() {
        note("the new store has no anchor yet; give it one with `sealstone enrol`");
    }
    print(|out| {
        report.doubts.iter().try_for_each(|doubt| {
            write_row(
                out,
                &[
                    doubt.keyspace.as_bytes(),
                    &doubt.start,
                    doubt.end.as_deref().unwrap_or_default(),
                ],
            )
        })
    })
}

/// The input, and its name for messages.
pub fn open_input(path: &Path) -> Result<(Box<dyn Read>, String), Failure> {
    if path == Path::new("-") {
        return Ok((Box::new(io::stdin().lock()), "standard input".into()));
    }
    let name = path.to_string_lossy().escape_debug().to_string();
    let file =
        if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { File::open(path) };
    let file = file.map_err(|cause| {
        Failure::bad_input(sealstone::Error::io(format_args!("read {name}"), &cause))
    })?;
    Ok((Box::new(file), name))
}
