//! An agent in each world. A remote one is a second scratch machine, so work on the wrong side shows.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use tenon_tests::{Running, Tenon, installed, repository};

use crate::*;

pub const E2B_KEY: &str = "e2b_0123456789abcdef0123456789abcdef01234567";

pub struct Agent {
    puppet: Puppet,
    entries: Vec<Value>,
    pub far: Option<Far>,
}

pub struct Far {
    pub relay: Relay,
    pub server: Running,
    machine: Tenon,
}

impl Agent {
    pub fn local() -> Self {
        Self { puppet: Puppet::on(tenon_tests::unprivileged), entries: Vec::new(), far: None }
    }

    /// With a real sshd, which has keys and a home of its own.
    pub fn ssh() -> Option<Self> {
        tenon_tests::needs!("python3", "ssh", "ssh-keygen");
        let (sshd, machine) = (installed("sshd")?, Tenon::new());
        let root = machine.root().display().to_string();
        for key in ["host", "client"] {
            let mut keygen = Command::new("ssh-keygen");
            assert!(
                keygen
                    .args(["-q", "-t", "ed25519", "-N", "", "-f", &format!("{root}/{key}")])
                    .status()
                    .unwrap()
                    .success()
            );
        }
        // Under root, sshd wants the directory that its service would have made.
        let _ = fs::create_dir("/run/sshd");
        let port = tenon_tests::reserved_port();
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {root}/host\nAuthorizedKeysFile {root}/client.pub\nPidFile none\n\
             StrictModes no\nPermitUserRC no\nAuthenticationMethods publickey\n\
             SetEnv HOME={root}/user TMPDIR={root}/tmp FAR_TOKEN=fake \"PATH={}\"\n",
            std::env::var("PATH").unwrap()
        );
        // Login scripts print things.
        machine.write("../user/.bashrc", "printf 'Welcome'");
        let server =
            Running::start(Command::new(sshd).args(["-D", "-e", "-f"]).arg(machine.write("../sshd", settings)));
        server.wait_for("Server listening");
        let relay = Relay::to(port);
        machine.write("../known", format!("far {}", machine.read("../host.pub")));
        let settings = format!(
            "HostName 127.0.0.1\nPort {}\nHostKeyAlias far\nIdentityFile {root}/client\nIdentitiesOnly yes\n\
             IdentityAgent none\nUserKnownHostsFile {root}/known\nGlobalKnownHostsFile /dev/null\n",
            relay.port
        );
        let args = json!(["-F", machine.write("../ssh", settings)]);
        let config = json!({"host": "far", "cwd": machine.workspace(), "args": args, "isolated": true});
        Some(Self::remote(Puppet::new(), "ssh", config, Far { relay, server, machine }))
    }

    pub fn e2b() -> Option<Self> {
        let machine = Tenon::new();
        let mut stand_in = Command::new(installed("e2b-python")?);
        let mut server =
            Running::start(stand_in.arg(repository().join("tests/e2b/stand_in.py")).arg(machine.root()).arg(E2B_KEY));
        let relay = Relay::to(server.next_line().parse().unwrap());
        let puppet = Puppet::on(|model| {
            let tenon = Tenon::with_model(model).env("E2B_API_KEY", E2B_KEY);
            tenon.env("E2B_API_URL", relay.url()).env("E2B_SANDBOX_URL", relay.url())
        });
        Some(Self::remote(puppet, "e2b", json!({ "cwd": machine.workspace() }), Far { relay, server, machine }))
    }

    fn remote(puppet: Puppet, world: &str, config: Value, far: Far) -> Self {
        let mut agent = Self { puppet, entries: vec![json!({ "include": world })], far: Some(far) };
        agent.patch(json!({ "id": world, "config": config }));
        agent
    }

    /// Adds an entry to the patch file.
    pub fn patch(&mut self, entry: Value) {
        self.entries.push(entry);
        self.tenon.patch(&json!(self.entries).to_string());
    }

    /// Changes one key of a remote world's configuration.
    pub fn configure(&mut self, key: &str, value: Value) {
        let mut entry = self.entries[1].clone();
        entry["config"][key] = value;
        self.patch(entry);
    }

    /// Where the session's files are.
    pub fn machine(&self) -> &Tenon {
        self.far.as_ref().map_or(&self.tenon, |far| &far.machine)
    }
}

impl std::ops::Deref for Agent {
    type Target = Puppet;

    fn deref(&self) -> &Puppet {
        &self.puppet
    }
}

impl std::ops::DerefMut for Agent {
    fn deref_mut(&mut self) -> &mut Puppet {
        &mut self.puppet
    }
}

/// Passes connections on to a port of loopback, and can cut them.
pub struct Relay {
    port: u16,
    pub connections: Arc<Mutex<Vec<TcpStream>>>,
}

impl Relay {
    fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), connections: Arc::default() };
        let connections = Arc::downgrade(&relay.connections);
        std::thread::spawn(move || {
            while let (Ok((near, _)), Some(connections)) = (listener.accept(), connections.upgrade()) {
                let Ok(far) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    to.set_nodelay(true).unwrap();
                    std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                }
                connections.lock().push(near);
            }
        });
        relay
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn cut(&self) {
        self.connections.lock().drain(..).for_each(|connection| drop(connection.shutdown(Shutdown::Both)));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
    }
}
