use std::collections::BTreeMap;

use cheliped_types::{Token, is_default, record, words};

record! {
    /// How to run one program. In arguments, `{sessionId}` stands for its session's id.
    pub struct CliConfig {
        /// The program to run. It is started directly, never through a shell.
        command: String,
    } optional {
        /// The arguments for a new session. Defaults to none.
        args: Vec<String>,
        /// The arguments for a continued session, in place of `args` and `sessionArgs`. By default
        /// those two are used.
        resume_args: Option<Vec<String>>,
        /// Further arguments that name the session, added when it has an id. Defaults to none.
        session_args: Vec<String>,
        /// When the program is told a session's id. Defaults to `existing`.
        session_mode: SessionMode,
        /// How the program gets the prompt. Defaults to `arg`.
        input: Input,
        /// The most characters of a prompt that goes as an argument. A longer prompt goes to
        /// standard input. Defaults to 30,000, which is also the most.
        max_prompt_arg_chars: Option<usize>,
        /// The format of what the program prints. Defaults to `text`.
        output: Output,
        /// The flag before the model's id. Without one, the program is not told the model.
        model_arg: Option<String>,
        /// The flag before the system prompt. Without one, the system prompt goes before a new
        /// session's prompt.
        system_prompt_arg: Option<String>,
        /// The flag before each image's file. Without one, the prompt names the files.
        image_arg: Option<String>,
        /// The program's whole environment. Nothing is inherited.
        env: BTreeMap<String, Token>,
        /// If true, only one of the program's processes runs at a time. Defaults to false.
        serialize: bool,
    }
}

words! {
    /// How a program gets the prompt.
    #[derive(Default)]
    pub enum Input {
        /// The prompt is the last argument. This is the default.
        #[default]
        Arg = "arg",
        /// The prompt is written to standard input.
        Stdin = "stdin",
    }

    /// What a program prints.
    #[derive(Default)]
    pub enum Output {
        /// The answer as plain text. This is the default.
        #[default]
        Text = "text",
        /// One JSON object with the answer.
        Json = "json",
        /// A JSON object on each line. The last answer counts.
        Jsonl = "jsonl",
    }

    /// When a program is told a session's id.
    #[derive(Default)]
    pub enum SessionMode {
        /// The program is told an id once it has reported one. This is the default.
        #[default]
        Existing = "existing",
        /// The program is always told an id, which for a new session the gateway makes up.
        Always = "always",
        /// The program is never told an id, and each turn is given the conversation so far.
        None = "none",
    }
}
