//! A writer, its replicas and its worker as processes, around a real bucket.

mod services {
    use std::fs;
    use std::time::Duration;

    use fastrand::Rng;
    use sealstone_testkit::resp::{Client, request};
    use sealstone_testkit::seeds::for_each_seed;
    use sealstone_testkit::services::{EtcdServer, MinioServer, Process, VaultServer, free_ports};

    use crate::Scratch;

    const KEYS: u64 = 101;
    const STORE: &str = "s3://bucket/db";

    /// Commit `n` sets `count` to `n`, and one other key. So the count says what all keys must hold.
    fn value(commit: u64) -> String {
        format!("plaintext-{commit}-{}", "x".repeat(400))
    }

    fn count_and_check(client: &mut Client) -> u64 {
        let reply = client
            .call(&(0..KEYS).fold("MGET count".into(), |words: String, key| {
                format!("{words} plaintext-{key}")
            }));
        let values: Vec<_> = reply.trim_matches(['[', ']']).split(' ').collect();
        let count = if values[0] == "$-1" { 0 } else { values[0].parse().expect(&reply) };
        let expected = (0..KEYS).map(|key| {
            (1..=count).rfind(|commit| commit % KEYS == key).map_or("$-1".into(), value)
        });
        assert!(expected.eq(values[1..].iter().copied()), "at {count}");
        count
    }

    fn info(client: &mut Client, field: &str) -> u64 {
        let text = String::from_utf8(client.call_for_bytes("INFO").unwrap()).unwrap();
        text.lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.parse().ok())
            .unwrap()
    }

    #[test]
    #[ignore = "needs MinIO, Vault and etcd: cargo xtask services"]
    fn no_durable_commit_is_lost_while_any_of_them_is_killed() {
        for_each_seed(1, |seed| {
            let (mut minio, vault, etcd, mut rng) = (
                MinioServer::start(),
                VaultServer::start(),
                EtcdServer::start(),
                Rng::with_seed(seed),
            );
            let (mut scratch, [port]) = (Scratch::with_pki(), free_ports());
            scratch.1 = [minio.variables(), vault.variables(), etcd.variables()].concat();
            let keepers = format!(
                "--key-url vault://transit/store --data-keys vault://secret/keys --anchor etcd://127.0.0.1:{}/anchors/db",
                etcd.port
            );
            let serve = |words: String, policies: &[&str]| {
                let mut command = scratch.command(&words);
                command
                    .env_remove("SEALSTONE_KEY_FILE")
                    .env("VAULT_TOKEN", vault.token_for(policies));
                Process::until_it_says(&mut command, scratch.0.path(), "listening on ").0
            };
            let start = |role: usize| match role {
                0 => serve(
                    format!(
                        "serve {STORE} --socket 0 {keepers} --write-buffer 8KiB --replica-lag 3s --compactor 127.0.0.1:{port} \
                         --courier vault://transit/jobs --compactor-ca ca.pem --compactor-cert client.pem --compactor-key client.key"
                    ),
                    &["store", "offloading"],
                ),
                3 => serve(
                    format!(
                        "compactor {STORE} --listen 127.0.0.1:{port} --tls-cert server.pem --tls-key server.key --client-ca ca.pem --courier vault://transit/jobs"
                    ),
                    &["worker"],
                ),
                _ => serve(
                    format!(
                        "serve {STORE} --socket {role} {keepers} --replica --object-cache cache"
                    ),
                    &["store"],
                ),
            };
            let mut processes = [0, 1, 2, 3].map(|role| Some(start(role)));
            let connect = |role: usize| Client::connect(&scratch.path(&role.to_string()));

            // 4 is MinIO, and 5 nobody.
            let mut victims = [[0, 1, 2, 3, 4, 0, 3, 5]; 2].concat();
            rng.shuffle(&mut victims);
            let (mut count, mut offloaded, mut shown) = (0, 0, [0; 3]);
            for victim in [5, 5].into_iter().chain(victims) {
                let (mut writer, strike) = (connect(0), rng.u64(..10));
                for burst in 0..10 {
                    for commit in count + 1..=count + 10 {
                        writer.send(&request([
                            "MSET".into(),
                            "count".into(),
                            commit.to_string(),
                            format!("plaintext-{}", commit % KEYS),
                            value(commit),
                        ]));
                    }
                    if burst == strike {
                        std::thread::sleep(Duration::from_micros(rng.u64(..20_000)));
                        match victim {
                            0..=3 => processes[victim] = None,
                            4 => minio.stop(),
                            _ => {}
                        }
                        match victim {
                            0..=2 => processes[victim] = Some(start(victim)),
                            4 => minio.resume(),
                            _ => {}
                        }
                    }
                    let replies = Vec::from_iter((0..10).map(|_| writer.reply()));
                    let durable =
                        count + replies.iter().take_while(|reply| *reply == "+OK").count() as u64;
                    assert!(durable == count + 10 || (victim, burst) == (0, strike), "{replies:?}");
                    writer = connect(0);
                    count = count_and_check(&mut writer);
                    assert!(count >= durable);
                    offloaded = offloaded.max(info(&mut writer, "offloaded_compactions"));
                    let replica = rng.usize(1..3);
                    let seen = count_and_check(&mut connect(replica));
                    assert!((shown[replica]..=count).contains(&seen));
                    shown[replica] = seen;
                }
                processes[3].get_or_insert_with(|| start(3));
                for mut replica in [1, 2].map(connect) {
                    replica.expect("SEALSTONE.FRESH => +OK\nSET a b => -");
                    assert!(
                        count_and_check(&mut replica) == count
                            && info(&mut replica, "unanchored_commits") == 0
                    );
                }
            }
            assert!(offloaded > 0, "{}", processes[3].as_ref().unwrap().log());
            drop(processes);

            // Another machine, which has nothing on its disk.
            let machine = Scratch(tempfile::tempdir().unwrap(), scratch.1.clone());
            assert_eq!(machine.ok(&format!("put {STORE} b 2 {keepers}")), "");
            assert_eq!(machine.ok(&format!("get {STORE} count {keepers}")), format!("{count}\n"));
            machine.ok(&format!("verify {STORE} {keepers}"));
            assert!(
                minio
                    .image()
                    .values()
                    .all(|bytes| !bytes.windows(9).any(|window| window == b"plaintext"))
            );
        });
    }

    #[test]
    #[ignore = "needs MinIO: cargo xtask services"]
    fn a_bucket_stands_wherever_a_directory_does() {
        let (minio, mut scratch) = (MinioServer::start(), Scratch::new());
        scratch.1 = minio.variables();
        scratch.ok("put local a 1");
        scratch.ok("backup local s3://bucket/backup");
        scratch.ok("restore s3://bucket/backup s3://bucket/db");
        scratch.ok("put s3://bucket/db/ b 2 --wal-dir wal --object-cache cache");
        scratch.ok("backup s3://bucket/db s3://bucket/backup-2");
        scratch.ok("salvage s3://bucket/backup-2 saved");
        for place in ["saved", "s3://bucket/db", "s3://bucket/db --replica"] {
            assert_eq!(scratch.ok(&format!("scan {place}")), "a\t1\nb\t2\n");
        }
        scratch.fails("get s3://bucket/nothing a", 6, "s3://bucket/nothing");
        scratch.fails("put s3://bucket/db c 3 --replica", 2, "only reads");
        scratch.fails("get s3:/bucket a", 2, "s3://BUCKET/PREFIX");
        assert!(!scratch.path("s3:").exists());
    }

    #[test]
    #[ignore = "needs Vault: cargo xtask services"]
    fn a_worker_serves_only_its_own_stores_and_one_that_stalls_is_done_without() {
        let (vault, mut scratch) = (VaultServer::start(), Scratch::with_pki());
        scratch.1 = vault.variables();
        scratch.1.push(("VAULT_TOKEN", vault.token_for(&["store", "offloading", "worker"])));
        fs::create_dir(scratch.path("db")).unwrap();
        let courier = "--courier vault://transit/jobs";
        let (_worker, address) = scratch
            .serve(&format!("compactor db {} --client-ca ca.pem {courier}", crate::serve::TLS));
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let stalled = silent.local_addr().unwrap().to_string();
        for (address, name, is_offloaded) in
            [(&address, "client", true), (&address, "stranger", false), (&stalled, "client", false)]
        {
            let identity = format!(
                "--compactor-ca ca.pem --compactor-cert {name}.pem --compactor-key {name}.key --compactor-timeout 3s"
            );
            let _writer = scratch.serve(&format!("serve db --socket socket --write-buffer 1KiB --compactor {address} {courier} {identity}"));
            let mut client = Client::connect(&scratch.path("socket"));
            // Writes would stall for good if the merges were not done.
            (0..300).for_each(|commit| {
                client.expect(&format!("MSET a {} z {commit} => +OK", value(commit)))
            });
            assert_eq!(info(&mut client, "offloaded_compactions") > 0, is_offloaded);
        }
        assert_eq!(scratch.ok("get db z"), "299\n");
    }
}
