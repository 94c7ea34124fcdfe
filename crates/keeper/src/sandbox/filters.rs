//! The seccomp filters that deny what Landlock and the namespaces leave open. Each also ends a 32-bit program.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// A system call has this bit in its number in the x32 ABI.
const X32_CALL: libc::c_long = 0x4000_0000;
/// The other bits of a socket's type are flags.
const SOCKET_TYPE_MASK: u64 = 0xf;

/// Makes a filter that fails each call if one of its rules matches, or if it has none.
fn denying(calls: Vec<(libc::c_long, Vec<SeccompRule>)>) -> Result<BpfProgram, BackendError> {
    let mut rules_by_number = BTreeMap::new();
    for (number, rules) in calls {
        rules_by_number.insert((number | X32_CALL) as _, rules.clone());
        rules_by_number.insert(number as _, rules);
    }
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules_by_number, SeccompAction::Allow, refusal, architecture)?.try_into()
}

/// Landlock lets a process set another's limits, and so kill it.
pub(super) fn limits() -> Result<BpfProgram, BackendError> {
    let names_a_process = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, 0)?;
    let sets_a_limit = SeccompCondition::new(2, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
    denying(vec![(libc::SYS_prlimit64, vec![SeccompRule::new(vec![names_a_process, sets_a_limit])?])])
}

/// Two kinds of socket lead out of a network namespace: one to a virtual machine's host, and a Unix socket with a path.
/// Unless `landlock_holds_unix`, the latter can only be denied whole.
pub(super) fn sockets(landlock_holds_unix: bool) -> Result<BpfProgram, BackendError> {
    let of_family = |family: libc::c_int| {
        SeccompRule::new(vec![SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, family as u64)?])
    };
    let of_type = |kind: libc::c_int| {
        let is_kind = SeccompCmpOp::MaskedEq(SOCKET_TYPE_MASK);
        SeccompRule::new(vec![SeccompCondition::new(1, SeccompCmpArgLen::Dword, is_kind, kind as u64)?])
    };
    // io_uring makes sockets where no filter sees it.
    let mut calls = vec![(libc::SYS_io_uring_setup, Vec::new())];
    let mut families = vec![of_family(libc::AF_VSOCK)?];
    if !landlock_holds_unix {
        families.push(of_family(libc::AF_UNIX)?);
        // One of a pair of these can still send to any path.
        calls.push((libc::SYS_socketpair, vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?]));
    }
    calls.push((libc::SYS_socket, families));
    denying(calls)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

    use super::*;

    #[test]
    fn where_landlock_cannot_hold_unix_sockets_only_a_connected_pair_can_be_made() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let _listener = UnixListener::bind(&path).unwrap();
        assert!(UnixStream::connect(&path).is_ok());
        // A filter holds only for the thread that applies it.
        let filtered = std::thread::spawn(move || {
            seccompiler::apply_filter(&sockets(false).unwrap()).unwrap();
            assert!(UnixStream::connect(&path).is_err());
            assert!(UnixDatagram::unbound().is_err() && UnixDatagram::pair().is_err());
            assert!(UnixStream::pair().is_ok() && std::net::TcpListener::bind("127.0.0.1:0").is_ok());
        });
        filtered.join().unwrap();
    }
}
