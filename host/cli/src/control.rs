//! The socket through which `tenon plugin` reaches each running tenon of the same home.
//!
//! It lies in the home, which only the user can enter and no sandboxed command can reach. A request
//! is a line of JSON and then a component; the answer is JSON.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use tenon_compose::Home;
use tenon_kernel::{Kernel, Request};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::plugin::MAX_COMPONENT;

const FOLDER: &str = "run";
/// How long a process may take to answer at all. One that is suspended never does.
const GREETING_TIME: Duration = Duration::from_secs(3);

static OWN_SOCKET: OnceLock<PathBuf> = OnceLock::new();

pub fn listen(kernel: &Arc<Kernel>) -> Result<()> {
    // Processes in different containers may share a home and a number.
    let unique = SystemTime::UNIX_EPOCH.elapsed()?.subsec_micros();
    let path =
        kernel.home.directory(FOLDER)?.join(format!("{}.{}.{unique:x}", std::process::id(), kernel.composer.profile()));
    let listener = UnixListener::bind(&Address::of(&path)?.path)?;
    let (kernel, owner) = (kernel.clone(), fs::metadata(OWN_SOCKET.get_or_init(|| path))?.uid());
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) if stream.peer_cred().is_ok_and(|peer| peer.uid() == owner) => {
                    tokio::spawn(answer(kernel.clone(), stream));
                }
                // A busy server may be out of descriptors for a while.
                _ => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    Ok(())
}

pub fn close() {
    OWN_SOCKET.get().map(fs::remove_file);
}

async fn answer(kernel: Arc<Kernel>, mut stream: UnixStream) -> Result<()> {
    stream.write_u8(b'\n').await?;
    let (mut line, mut component) = (String::new(), Vec::new());
    let mut input = BufReader::new(&mut stream).take(2 * MAX_COMPONENT as u64);
    input.read_line(&mut line).await?;
    input.read_to_end(&mut component).await?;
    let outcome = match serde_json::from_str(&line) {
        Ok(request) => kernel.manage(request, component).await.map_err(|error| error.message),
        Err(_) => Err("it is another version of tenon; start it again".into()),
    };
    Ok(stream.write_all(&serde_json::to_vec(&outcome)?).await?)
}

/// A running tenon.
pub struct Process {
    pub pid: u32,
    pub profile: String,
    socket: PathBuf,
}

impl Process {
    /// Deletes the sockets of processes that were killed.
    pub async fn all(home: &Home) -> Vec<Self> {
        let mut running = Vec::new();
        for socket in fs::read_dir(home.root().join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let name = socket.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let mut parts = name.split('.');
            let Some((Ok(pid), profile)) = parts.next().map(str::parse).zip(parts.next()) else { continue };
            let process = Self { pid, profile: profile.into(), socket };
            match process.connect().await {
                Ok(_) => running.push(process),
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => drop(fs::remove_file(&process.socket)),
                Err(error) if error.kind() == ErrorKind::TimedOut => {
                    tracing::warn!("{process} does not answer; it will follow the files when it wakes")
                }
                Err(_) => {}
            }
        }
        running.sort_by_key(|process| process.pid);
        running
    }

    pub async fn ask(&self, request: &Request, component: &[u8]) -> Result<Value> {
        let exchange = async {
            let (mut stream, mut answer) = (self.connect().await?, Vec::new());
            stream.write_all((serde_json::to_string(request)? + "\n").as_bytes()).await?;
            stream.write_all(component).await?;
            stream.shutdown().await?;
            stream.read_to_end(&mut answer).await?;
            ensure!(!answer.is_empty(), "it has ended");
            Ok(serde_json::from_slice::<Result<Value, String>>(&answer)?)
        };
        exchange.await.with_context(|| format!("no answer from {self}"))?.map_err(|message| anyhow!(message))
    }

    async fn connect(&self) -> std::io::Result<UnixStream> {
        let greeted = async {
            let address = Address::of(&self.socket)?;
            let mut stream = UnixStream::connect(&address.path).await?;
            stream.read_u8().await.map(|_| stream)
        };
        tokio::time::timeout(GREETING_TIME, greeted).await?
    }
}

impl std::fmt::Display for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} (process {})", self.profile, self.pid)
    }
}

/// A socket's path may have about 100 bytes, which a deep home passes. Linux has a short way there.
struct Address {
    path: PathBuf,
    _folder: Option<File>,
}

impl Address {
    fn of(socket: &Path) -> std::io::Result<Self> {
        let Some((folder, name)) = socket.parent().zip(socket.file_name()).filter(|_| socket.as_os_str().len() > 100)
        else {
            return Ok(Self { path: socket.into(), _folder: None });
        };
        let folder = File::open(folder)?;
        Ok(Self {
            path: Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name),
            _folder: Some(folder),
        })
    }
}
