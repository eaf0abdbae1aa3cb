//! The examples that end each `--help`.

pub const OCELLUS: &str = r#"Examples:
  ocellus run "What is in this picture?" --image cat.png
  ocellus chat
  ocellus batch photos/ --prompt "Describe this picture." --output captions.jsonl
  ocellus serve --port 8000

Each command has its own --help, with more examples."#;

pub const RUN: &str = r#"Examples:
  ocellus run "What is in this picture?" --image cat.png
  ocellus run "How do they differ?" --image old.jpg --image https://example.com/new.jpg
  ocellus run "Transcribe this." --audio talk.mp3 --audio-window 30 --model google/gemma-4-E2B-it
  ocellus run "Is it a cat?" --image cat.png --choices yes --choices no --logprobs --json
  echo "What is the capital of France?" | ocellus run
  cat notes.txt | ocellus run "Summarise these notes." -"#;

pub const CHAT: &str = r#"Examples:
  ocellus chat
  ocellus chat --image cat.png
  ocellus chat --model HuggingFaceTB/SmolLM2-135M-Instruct --system "Be brief." --temperature 0.7

In the chat, /help lists the commands and keys."#;

pub const BATCH: &str = r#"Examples:
  ocellus batch photos/ --prompt "Describe this picture." --output captions.jsonl
  ocellus batch questions.jsonl --output answers.jsonl --max-new-tokens 200
  cat questions.jsonl | ocellus batch -

A row of JSONL, in OpenAI's form and in ms-swift's:
  {"id": 1, "messages": [{"role": "user", "content": "What is the capital of France?"}], "max_tokens": 20}
  {"messages": [{"role": "user", "content": "<image>What is this?"}], "images": ["cat.png"]}

After an interruption, run the same command again: it answers only the rows that the output lacks."#;

pub const SERVE: &str = r#"Examples:
  ocellus serve --model HuggingFaceTB/SmolLM2-135M-Instruct --port 8000
  ocellus serve --allow-origin http://localhost:5173 --allow-files photos/
  OCELLUS_API_KEY=secret ocellus serve --host 0.0.0.0 --allow-host gpu-box.local

Then, from another terminal:
  curl http://127.0.0.1:8000/v1/chat/completions -d '{"messages": [{"role": "user", "content": "Hello"}]}'"#;

pub const INSPECT: &str = "Examples:
  ocellus inspect Qwen/Qwen2-VL-2B-Instruct
  ocellus inspect google/gemma-4-E2B-it --context 8192 --inputs text,image";

pub const QUANTIZE: &str = "Examples:
  ocellus quantize Qwen/Qwen2-VL-2B-Instruct qwen-q4 --quantize q4
  ocellus run Hello --model qwen-q4";

pub const BENCH: &str = "Examples:
  ocellus bench
  ocellus bench --model HuggingFaceTB/SmolLM2-135M-Instruct --quantize q4 --json";

pub const PULL: &str = "Examples:
  ocellus pull HuggingFaceTB/SmolVLM-256M-Instruct
  ocellus pull HuggingFaceTB/SmolLM2-135M-Instruct facebook/bart-large-cnn";

pub const LIST: &str = "Examples:
  ocellus list
  ocellus list --json";

pub const RM: &str = "Examples:
  ocellus rm HuggingFaceTB/SmolLM2-135M-Instruct
  ocellus rm HuggingFaceTB/SmolLM2-135M-Instruct@main";

pub const DEVICES: &str = "Examples:
  ocellus devices
  ocellus devices --json";

pub const SELFTEST: &str = "Examples:
  ocellus selftest
  ocellus selftest --device vulkan --json";

pub const COMPLETIONS: &str = "Examples:
  ocellus completions bash > ~/.local/share/bash-completion/completions/ocellus
  ocellus completions zsh > ~/.zfunc/_ocellus
  ocellus completions fish > ~/.config/fish/completions/ocellus.fish
  ocellus completions powershell >> $PROFILE";
