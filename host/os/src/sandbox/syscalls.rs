//! Takes away the capabilities and system calls that lead around the other rules.

use std::collections::BTreeMap;
use std::io;

use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::{Sandbox, Tier, access};
use crate::process::Error;

/// `io_uring` makes sockets unseen by seccomp, and the kernel's keyrings hold the user's keys.
const FORBIDDEN: [i64; 4] = [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];

/// Without a namespace, these reach other programs' memory and queues.
const SHARED_IPC: [i64; 5] = [libc::SYS_shmat, libc::SYS_shmctl, libc::SYS_msgsnd, libc::SYS_msgrcv, libc::SYS_msgctl];

/// Marks the other numbering of calls on x86-64.
pub const X32: i64 = 0x4000_0000;

pub fn restrict(sandbox: &Sandbox) -> Result<(), Error> {
    drop_capabilities()?;
    let refused = |error: seccompiler::Error| Error::NoSandbox(format!("seccomp is not usable: {error}"));
    seccompiler::apply_filter(&filter(sandbox).map_err(|error| refused(error.into()))?).map_err(refused)
}

/// Root keeps what ordinary work on files needs. No program can regain more.
pub fn drop_capabilities() -> io::Result<()> {
    let ordinary = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID
        | CapabilitySet::KILL
        | CapabilitySet::SETGID
        | CapabilitySet::SETUID
        | CapabilitySet::NET_BIND_SERVICE;
    let is_root = rustix::process::geteuid().is_root();
    let kept = if is_root { capabilities(None)?.permitted & ordinary } else { CapabilitySet::empty() };
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() })?;
    // Programs can then neither trace their monitor nor take its descriptors.
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

fn filter(sandbox: &Sandbox) -> Result<BpfProgram, BackendError> {
    let isolated = sandbox.tier == Tier::Namespaces;
    let mut families = Vec::new();
    if isolated || sandbox.confinement.network {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    let unix_is_guarded = isolated && access::version() >= access::GUARDS_UNIX_SOCKETS;
    families.extend(unix_is_guarded.then_some(libc::AF_UNIX));

    let argument =
        |index, operator, value: i32| SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value as u64);
    let others = families.iter().map(|family| argument(0, SeccompCmpOp::Ne, *family));
    let others = others.collect::<Result<Vec<_>, _>>()?;
    // A call with no rules is refused whatever its arguments.
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> = FORBIDDEN.map(|call| (call, Vec::new())).into();
    refused.insert(libc::SYS_socket, if others.is_empty() { Vec::new() } else { vec![SeccompRule::new(others)?] });
    if !unix_is_guarded {
        // One of a pair of datagram sockets can still send to any path. The mask also covers raw ones.
        let datagrams = argument(1, SeccompCmpOp::MaskedEq(0xe), libc::SOCK_DGRAM)?;
        refused.insert(libc::SYS_socketpair, vec![SeccompRule::new(vec![datagrams])?]);
    }
    if !isolated {
        refused.extend(SHARED_IPC.map(|call| (call, Vec::new())));
    }
    if cfg!(target_arch = "x86_64") {
        refused.extend(refused.clone().into_keys().map(|call| (call | X32, Vec::new())));
    }
    let deny = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(refused, SeccompAction::Allow, deny, std::env::consts::ARCH.try_into()?)?.try_into()
}
