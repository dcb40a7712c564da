//! The `intaked` command.

fn main() -> std::process::ExitCode {
    intaked::main()
}
