//! The examples in `--help`, and the shell completions.

use crate::command::{Expect, program};

fn subcommands() -> Vec<String> {
    let help = program().arg("--help").stdout_text();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let names: Vec<String> = names.map(String::from).collect();
    assert!(names.len() > 10, "{help}");
    names
}

#[test]
fn every_command_has_examples_that_parse() {
    for name in subcommands() {
        let help = program().args([&name, "--help"]).stdout_text();
        let (_, examples) = help.split_once("Examples:").unwrap_or_else(|| panic!("{name} has no examples"));
        assert!(examples.contains(&format!("ocellus {name}")), "{examples}");
        for (_, example) in examples.lines().filter_map(|line| line.split_once(" ocellus ")) {
            let words = shlex::split(example).unwrap().into_iter().take_while(|word| !word.starts_with('>'));
            // An unknown flag or a bad value is refused before a later `--help` is seen.
            assert!(program().args(words).arg("--help").stdout_text().contains("Usage:"));
        }
    }
    program().args(["serve", "--port", "x", "--help"]).assert_refused("--port");
    program().args(["serve", "--prot", "1", "--help"]).assert_refused("--prot");
}

#[test]
fn every_shell_gets_every_command_and_the_generation_flags() {
    let names = subcommands();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = program().args(["completions", shell]).stdout_text();
        assert!(names.iter().all(|name| script.contains(name)) && script.contains("max-new-tokens"), "{shell}");
    }
    program().args(["completions", "cmd"]).assert_refused("bash");
}

#[cfg(target_os = "linux")]
#[test]
fn bash_completes_commands_flags_and_values() {
    let script = program().args(["completions", "bash"]).stdout_text();
    for (line, expected) in [("sel", "selftest"), ("serve --allow-o", "--allow-origin"), ("chat --device v", "vulkan")]
    {
        let ask = format!(
            "COMP_WORDS=(ocellus {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _ocellus ocellus \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        let offered =
            std::process::Command::new("bash").stdin(crate::command::input(script.clone() + &ask)).stdout_text();
        assert_eq!(offered.trim_end(), expected);
    }
}
