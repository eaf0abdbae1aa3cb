//! What holds of every line of the chat.

use ocellus_fuzz::{Parser, texts};

use super::command::{Command, words};

pub const COMMAND: Parser = Parser {
    name: "command",
    seeds: || texts(&["Hello", "//a", "/attach 'a b.png' c#.wav", "/set --top-p 0.5", "/system Be brief", "/undo"]),
    rounds: 5000,
    property: a_message_is_sent_as_it_was_typed,
};

fn a_message_is_sent_as_it_was_typed(input: &[u8]) -> Option<()> {
    let line = String::from_utf8_lossy(input);
    if let Ok(quoted) = shlex::try_quote(&line) {
        assert_eq!(words(&format!("{quoted} {quoted}")).unwrap(), [&*line; 2]);
    }
    let Ok(command) = Command::parse(&line) else {
        assert!(line.starts_with('/') && !line.starts_with("//"), "a message was refused");
        return None;
    };
    match command {
        Command::Say(text) => assert_eq!(text, line[usize::from(line.starts_with("//"))..]),
        Command::Attach(files) => assert!(!files.is_empty()),
        Command::System(Some(text)) => assert_eq!(text, line["/system".len()..].trim()),
        Command::Set { name, value } => assert!(!name.contains([' ', '-']) && line.trim_end().ends_with(&value)),
        _ => assert!(line.starts_with('/')),
    }
    Some(())
}
