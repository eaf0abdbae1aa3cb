//! Raw requests to a running server, since an HTTP client would tidy the very paths under test.

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use ocellus_checkpoint::{BoxFuture, CheckpointError, Source};
use tempfile::TempDir;

use super::*;

/// Past 4 GiB, where a 32-bit offset would wrap.
const WEIGHTS_BYTES: u64 = 5 << 30;

fn letter_at(offset: u64) -> u8 {
    b'a' + (offset % 23) as u8
}

/// A model that has every file but `absent`, so that only the server's own checks can refuse a name.
struct Letters;

impl Source for Letters {
    fn name(&self) -> String {
        "letters".into()
    }

    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>> {
        Box::pin(async move { Ok((file != "absent").then_some(WEIGHTS_BYTES)) })
    }

    fn read<'a>(&'a self, _: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>> {
        Box::pin(async move { Ok((offset..offset + len as u64).map(letter_at).collect()) })
    }
}

struct Running {
    address: String,
    folder: TempDir,
}

struct Reply {
    status: u16,
    head: String,
    body: String,
}

impl Running {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let page = folder.path().join("page");
        fs::create_dir(&page).unwrap();
        fs::write(page.join("index.html"), "0123456789").unwrap();
        fs::write(page.join("a b.wasm"), vec![b'x'; 100_000]).unwrap();
        fs::write(folder.path().join("outside"), "private").unwrap();
        #[cfg(unix)]
        std::os::unix::fs::symlink("../outside", page.join("link")).unwrap();
        let mut site = Site::new(page);
        site.models = Models::new(|model| match model {
            "no/model" => Err(CheckpointError::ModelNotFound { model: model.into() }),
            _ => Ok(Box::new(Letters)),
        });
        let server = Server::listen(0, site).unwrap();
        let address = server.address.to_string();
        thread::spawn(move || server.serve());
        Self { address, folder }
    }

    fn ask_as(&self, host: &str, request: &str, headers: &str) -> Reply {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "{request} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{headers}\r\n").unwrap();
        let reply = io::read_to_string(stream).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: format!("{head}\r\n"), body: body.into() }
    }

    fn ask(&self, request: &str, headers: &str) -> Reply {
        self.ask_as(&self.address, request, headers)
    }
}

#[test]
fn files_are_served_whole_in_part_and_by_head() {
    let server = Running::start();
    assert_eq!(server.ask("GET /?query", "").body, "0123456789");

    let part = server.ask("GET /index.html", "Range: bytes=2-4\r\n");
    assert_eq!((part.status, part.body.as_str()), (206, "234"));
    assert!(part.head.contains("Content-Range: bytes 2-4/10\r\n"), "{}", part.head);
    assert_eq!(server.ask("GET /index.html", "Range: bytes=10-\r\n").status, 416);

    let head = server.ask("HEAD /a%20b.wasm", "");
    assert_eq!((head.status, head.body.as_str()), (200, ""));
    assert!(head.head.contains("Content-Length: 100000\r\n"), "{}", head.head);
    assert!(head.head.contains("Content-Type: application/wasm\r\n"), "{}", head.head);
    assert_eq!(server.ask("DELETE /index.html", "").status, 405);
}

#[test]
fn models_are_served_by_range() {
    let server = Running::start();
    let head = server.ask("HEAD /models/some/model/page.html", "").head;
    assert!(head.contains(&format!("Content-Length: {WEIGHTS_BYTES}\r\n")), "{head}");
    assert!(head.contains("Content-Type: application/octet-stream\r\n"), "{head}");

    let start = WEIGHTS_BYTES - 1_500_000;
    let tail = server.ask("GET /models/some/model/sub/weights", &format!("Range: bytes={start}-\r\n"));
    assert!(tail.body.bytes().eq((start..WEIGHTS_BYTES).map(letter_at)));

    for path in ["some/model/absent", "no/model/config.json", "some/model", "some"] {
        assert_eq!(server.ask(&format!("HEAD /models/{path}"), "").status, 404, "{path}");
    }
}

#[test]
fn no_path_leaves_its_folder() {
    let server = Running::start();
    let absolute = format!("/{}", server.folder.path().join("outside").display());
    let models = ["/models/../xtask/Cargo.toml", "/models/some/model/../../outside"];
    for path in ["/../outside", "/%2e%2e%2foutside", "/link", &absolute, "/%zz", "/%00"].into_iter().chain(models) {
        assert_eq!(server.ask(&format!("HEAD {path}"), "").status, 404, "{path}");
    }
}

#[test]
fn other_sites_are_refused() {
    let server = Running::start();
    for (host, status) in [("localhost:9000", 200), ("example.com", 403), ("localhost.example.com:80", 403), ("", 403)]
    {
        assert_eq!(server.ask_as(host, "GET /", "").status, status, "{host}");
    }
    for (site, status) in [("same-origin", 200), ("same-site", 403), ("cross-site", 403)] {
        let reply = server.ask("HEAD /models/some/model/weights", &format!("Sec-Fetch-Site: {site}\r\n"));
        assert_eq!(reply.status, status, "{site}");
    }
}

#[test]
fn connections_that_come_at_once_and_stay_open_are_each_answered() {
    let running = Running::start();
    let streams: Vec<TcpStream> = (0..32).map(|_| TcpStream::connect(&running.address).unwrap()).collect();
    for mut stream in streams.iter().rev().chain(&streams) {
        stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        stream.write_all(b"HEAD /host.json HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let lines = io::BufRead::lines(io::BufReader::new(stream)).map(Result::unwrap);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], "HTTP/1.1 200 OK");
    }
}
