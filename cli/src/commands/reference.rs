//! Generates the command reference from the parser.
