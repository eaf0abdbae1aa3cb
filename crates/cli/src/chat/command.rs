//! What a line of the chat asks for.

use std::path::Path;

use ocellus::Input;

use crate::attachment::{Attachment, Location, kind_of};
use crate::failure::Failure;

pub enum Command {
    Say(String),
    Attach(Vec<Attachment>),
    System(Option<String>),
    Set { name: String, value: String },
    Retry,
    Undo,
    Clear,
    Info,
    Help,
    Exit,
}

/// Each command's name, arguments and purpose.
pub const COMMANDS: [(&str, &str, &str); 12] = [
    ("/attach", "FILE|URL...", "Add files to the next message; dropping them on the terminal does too"),
    ("/image", "FILE|URL...", "The same, as images whatever their names"),
    ("/video", "FILE|URL...", "As videos"),
    ("/audio", "FILE|URL...", "As recordings"),
    ("/system", "[TEXT]", "Set the system prompt, or remove it"),
    ("/set", "NAME [VALUE]", "Set a generation option, such as `/set temperature 0.7`, or unset it"),
    ("/retry", "", "Answer the last message again"),
    ("/undo", "", "Drop the files that wait to be sent, or else the last message and its answer"),
    ("/clear", "", "Start a new conversation"),
    ("/info", "", "Show the model, the settings, and the size and speed of the last answer"),
    ("/help", "", "Show this"),
    ("/exit", "", "Leave"),
];

const KEYS: &str = "
Ctrl-C stops an answer or clears the line, and Ctrl-D leaves. Up, Down and Ctrl-R find earlier lines, and Tab completes.
A line that ends with \\ goes on in the next. Begin with // to send a message that begins with /.";

pub fn help() -> String {
    let lines = COMMANDS.map(|(name, takes, purpose)| format!("{:<22}{purpose}\n", format!("{name} {takes}")));
    lines.concat() + KEYS
}

impl Command {
    pub fn parse(line: &str) -> Result<Self, Failure> {
        if let Some(files) = dropped_files(line) {
            return Ok(Self::Attach(files));
        }
        if line.starts_with("//") {
            return Ok(Self::Say(line[1..].into()));
        }
        let (name, rest) = first_word(line);
        // A path or a comment may begin a message.
        if !line.starts_with('/') || !name[1..].chars().all(|c| c.is_ascii_alphabetic() || c == '?') {
            return Ok(Self::Say(line.into()));
        }
        let alone = |command| match rest {
            "" => Ok(command),
            _ => Err(Failure::Usage(format!("{name} takes nothing after it"))),
        };
        match name {
            "/attach" => attach(name, rest, None),
            "/image" => attach(name, rest, Some(Input::Image)),
            "/video" => attach(name, rest, Some(Input::Video)),
            "/audio" => attach(name, rest, Some(Input::Audio)),
            "/system" => Ok(Self::System((!rest.is_empty()).then(|| rest.into()))),
            "/set" if rest.is_empty() => Err(Failure::Usage("/set needs the name of an option; Tab lists them".into())),
            "/set" => {
                let (option, value) = first_word(rest);
                Ok(Self::Set { name: option.trim_start_matches('-').replace('-', "_"), value: value.into() })
            }
            "/retry" => alone(Self::Retry),
            "/undo" => alone(Self::Undo),
            "/clear" => alone(Self::Clear),
            "/info" => alone(Self::Info),
            "/help" | "/?" => Ok(Self::Help),
            "/exit" | "/quit" | "/bye" => alone(Self::Exit),
            _ => {
                Err(Failure::Usage(format!("{name} is not a command; /help lists them, and /{name} sends it as text")))
            }
        }
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

/// Splits at spaces outside quotes, as a shell does, but `#` begins no comment.
pub fn words(text: &str) -> Option<Vec<String>> {
    Some(shlex::split(&text.replace('#', "\0"))?.iter().map(|word| word.replace('\0', "#")).collect())
}

/// One name as it stands, if there is such a file, or else names that are quoted as a shell would have them.
fn locations(text: &str) -> Option<Vec<Location>> {
    let locate = |name: &str| match name.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((path, home)) => Location::File(home.join(path)),
        None => Location::parse(name),
    };
    let whole = locate(text.trim());
    if whole.path().is_some_and(Path::is_file) {
        return Some(vec![whole]);
    }
    let escaped = if cfg!(windows) { text.replace('\\', "/") } else { text.into() };
    Some(words(&escaped)?.iter().map(|name| locate(name)).collect::<Vec<_>>()).filter(|all| !all.is_empty())
}

/// A terminal types the absolute paths of the files that are dropped on it.
fn dropped_files(line: &str) -> Option<Vec<Attachment>> {
    let attachment = |location: Location| {
        let kind = location.path().filter(|path| path.is_absolute() && path.is_file()).and_then(kind_of)?;
        Some(Attachment { kind, location })
    };
    locations(line)?.into_iter().map(attachment).collect()
}

fn attach(command: &str, names: &str, kind: Option<Input>) -> Result<Command, Failure> {
    let usage = || Failure::Usage(format!("{command} takes files or URLs, with quotes around a name that has spaces"));
    let attachment = |location: Location| match kind.or_else(|| kind_of(Path::new(&location.to_string()))) {
        Some(kind) => Ok(Attachment { kind, location }),
        None => {
            Err(Failure::Usage(format!("the name {location} tells no kind of media; use /image, /video or /audio")))
        }
    };
    locations(names).ok_or_else(usage)?.into_iter().map(attachment).collect::<Result<_, _>>().map(Command::Attach)
}
