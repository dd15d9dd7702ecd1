//! What a tool cannot show: races, links that appear after a path was checked, and file attributes.

use std::assert_matches;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use rustix::fs::XattrFlags;
use tenon_os::files::{Error, Expected, Reach, Root};

fn reach() -> (tempfile::TempDir, PathBuf, Reach) {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().canonicalize().unwrap();
    let reach = Reach::new([Root { path: root.join("in"), writable: true }], &root.join("home"), &root.join("cache"));
    (scratch, root, reach)
}

#[test]
fn of_racing_writers_one_wins() {
    let (_scratch, root, reach) = reach();
    let (path, mut expected) = (root.join("in/file"), Expected::Absent);
    for _round in 0..5 {
        let results: Vec<_> = std::thread::scope(|scope| {
            let (reach, path, expected) = (&reach, &path, &expected);
            let writers: Vec<_> =
                (0..8).map(|byte| scope.spawn(move || (byte, reach.write(path, &[byte], expected)))).collect();
            writers.into_iter().map(|writer| writer.join().unwrap()).collect()
        });
        assert_eq!(results.iter().filter(|(_, result)| matches!(result, Err(Error::Stale(_)))).count(), 7);
        let (byte, info) = results.into_iter().find_map(|(byte, result)| Some((byte, result.ok()?))).unwrap();
        assert_eq!(fs::read(&path).unwrap(), [byte]);
        expected = Expected::Version(info.version);
    }
    assert_eq!(reach.list(&root.join("in")).unwrap().len(), 1);
}

#[test]
fn a_link_that_appears_after_resolving_is_not_followed() {
    let (_scratch, root, reach) = reach();
    fs::create_dir(root.join("out")).unwrap();
    fs::create_dir(root.join("in")).unwrap();
    fs::write(root.join("out/file"), "outside").unwrap();
    for (link, target, path) in [("in/folder", "out", "in/folder/file"), ("in/file", "out/file", "in/file")] {
        let (real, _) = reach.resolve(&root.join(path)).unwrap();
        symlink(root.join(target), root.join(link)).unwrap();
        assert!(reach.open(&real).is_err());
        assert!(reach.write(&real, b"x", &Expected::Anything).is_err());
        assert!(reach.remove(&real, &Expected::Anything).is_err());
        assert_matches!(reach.resolve(&real), Err(Error::NotGranted { .. }));
    }
    assert_matches!(reach.open(&root.join("in/../out/file")).err(), Some(Error::NotReal(_)));
    assert_eq!(fs::read_to_string(root.join("out/file")).unwrap(), "outside");
}

#[test]
fn extended_attributes_survive_a_write() {
    let (_scratch, root, reach) = reach();
    let path = root.join("in/file");
    reach.write(&path, b"old", &Expected::Absent).unwrap();
    if rustix::fs::setxattr(&path, "user.note", b"kept", XattrFlags::empty()) == Err(rustix::io::Errno::NOTSUP) {
        return tenon_tests::skip("the temporary folder has no extended attributes");
    }
    reach.write(&path, b"new", &Expected::Anything).unwrap();
    let mut value = [0; 4];
    rustix::fs::getxattr(&path, "user.note", &mut value[..]).unwrap();
    assert_eq!(&value, b"kept");
}
