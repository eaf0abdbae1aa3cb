//! Reading the requests of one connection, and writing their answers.
//!
//! tiny_http's own server is not used: of several connections that come at once, it can leave one unread for as long as
//! the others stay open, and a page that is loading its modules then hangs.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::net::TcpStream;

use tiny_http::{HTTPVersion, ResponseBox};

const LONGEST_HEAD: u64 = 64 << 10;

pub struct Request {
    pub method: String,
    pub url: String,
    headers: Vec<(String, String)>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// Also says whether it is the last. Gives `None` once the client has gone, or has sent something else.
    fn read(reader: &mut impl BufRead) -> io::Result<Option<(Self, bool)>> {
        let (mut head, mut reader) = (Vec::new(), reader.take(LONGEST_HEAD));
        while !head.ends_with(b"\r\n\r\n") && reader.read_until(b'\n', &mut head)? > 0 {}
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut parsed = httparse::Request::new(&mut headers);
        let (Ok(httparse::Status::Complete(_)), Some(method), Some(url)) =
            (parsed.parse(&head), parsed.method, parsed.path)
        else {
            return Ok(None);
        };
        let headers = parsed.headers.iter().map(|it| (it.name.into(), String::from_utf8_lossy(it.value).into()));
        let request = Self { method: method.into(), url: url.into(), headers: headers.collect() };
        // Other methods may have a body, which is not read.
        let closes = request.header("Connection").is_some_and(|value| value.eq_ignore_ascii_case("close"));
        Ok(Some((request, closes || parsed.version != Some(1) || !matches!(method, "GET" | "HEAD"))))
    }
}

/// Answers until the client is done.
pub fn serve(stream: &TcpStream, answer: impl Fn(&Request) -> ResponseBox) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut reader, mut writer) = (BufReader::new(stream), BufWriter::with_capacity(1 << 18, stream));
    while let Some((request, is_last)) = Request::read(&mut reader)? {
        answer(&request).raw_print(&mut writer, HTTPVersion(1, 1), &[], request.method == "HEAD", None)?;
        writer.flush()?;
        if is_last {
            break;
        }
    }
    Ok(())
}
