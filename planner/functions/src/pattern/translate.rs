//! From PostgreSQL's regular expressions to the syntax of Rust's regex libraries.
//!
//! The two differ in many details (`\b` is a backspace, `\y` a word boundary, `.` matches a
//! newline, classes and case are ASCII), so the pattern is parsed and written out afresh, with
//! every character and class spelled in a way that no flag affects.

use std::cmp::Reverse;
use std::ops::Range;

use threescore_types::{Result, SqlError, bail, sql_error};

/// How deeply parentheses may nest.
const GROUP_DEPTH_MAX: usize = 80;
/// PostgreSQL's limit on `{m,n}`.
const REPETITIONS_MAX: u32 = 255;

const WORD: &str = "[0-9A-Z_a-z]";
const CLASS_NAMES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct",
    "space", "upper", "word", "xdigit",
];

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Flags {
    pub ignore_case: bool,
    dot_stops_at_newline: bool,
    anchors_match_at_newline: bool,
    ignore_whitespace: bool,
    literal: bool,
}

impl Flags {
    /// Applies one option letter, and says whether there is such an option.
    pub fn apply(&mut self, letter: char) -> Result<bool> {
        match letter {
            'i' | 'c' => self.ignore_case = letter == 'i',
            'x' | 't' => self.ignore_whitespace = letter == 'x',
            'q' => self.literal = true,
            'm' | 'n' | 'p' | 's' | 'w' => {
                self.dot_stops_at_newline = matches!(letter, 'm' | 'n' | 'p');
                self.anchors_match_at_newline = matches!(letter, 'm' | 'n' | 'w');
            }
            'b' | 'e' => bail!(
                FeatureNotSupported,
                "regular expression option \"{letter}\" is not supported"
            ),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Which match an expression wants, of those that start earliest. Its first quantifier decides.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Preference {
    Longest,
    Shortest,
}

pub(super) struct Translation {
    pub pattern: String,
    /// `None` when all matches have one length.
    pub preference: Option<Preference>,
    /// It has back references or lookaround, which no automaton can match.
    pub needs_backtracking: bool,
}

pub(super) fn translate(pattern: &str, flags: Flags) -> Result<Translation> {
    let translation = Translator::run(pattern, flags, false)?;
    if translation.needs_backtracking {
        Translator::run(pattern, flags, true)
    } else {
        Ok(translation)
    }
}

pub(super) fn invalid(reason: &str) -> SqlError {
    sql_error!(InvalidRegularExpression, "invalid regular expression: {reason}")
}

/// What a backslash introduces.
enum Escape {
    Character(char),
    /// In the target's syntax.
    Class(&'static str),
    BackReference(usize),
}

#[derive(Default)]
struct Translator<'a> {
    rest: &'a str,
    flags: Flags,
    out: String,
    /// For each capturing group so far, whether it has been closed.
    groups: Vec<bool>,
    depth: usize,
    in_lookaround: bool,
    backtracking: bool,
}

impl<'a> Translator<'a> {
    fn run(pattern: &'a str, flags: Flags, backtracking: bool) -> Result<Translation> {
        let mut translator = Self { rest: pattern, flags, backtracking, ..Self::default() };
        if !flags.literal {
            translator.leading_options()?;
        }
        let mut preference = None;
        if translator.flags.literal {
            translator.rest.chars().for_each(|character| translator.character(character));
        } else {
            preference = translator.alternatives()?;
            if !translator.rest.is_empty() {
                return Err(invalid("parentheses () not balanced"));
            }
        }
        Ok(Translation {
            pattern: translator.out,
            preference,
            needs_backtracking: translator.backtracking,
        })
    }

    fn eat(&mut self, expected: &str) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    /// Takes from one to `most` digits.
    fn number(&mut self, radix: u32, most: usize) -> Option<u32> {
        let length = self.rest.chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        (length > 0).then(|| u32::from_str_radix(digits, radix).unwrap_or(u32::MAX))
    }

    fn leading_options(&mut self) -> Result<()> {
        if self.eat("***=") {
            self.flags.literal = true;
            return Ok(());
        }
        self.eat("***:");
        let Some(options) = self.rest.strip_prefix("(?") else { return Ok(()) };
        if options.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
            let (letters, rest) =
                options.split_once(')').ok_or_else(|| invalid("invalid embedded option"))?;
            for letter in letters.chars() {
                if !self.flags.apply(letter)? {
                    return Err(invalid("invalid embedded option"));
                }
            }
            self.rest = rest;
        }
        Ok(())
    }

    fn skip_comments(&mut self) {
        loop {
            if self.flags.ignore_whitespace {
                self.rest = self.rest.trim_ascii_start();
            }
            let end = match () {
                () if self.eat("(?#") => ')',
                () if self.flags.ignore_whitespace && self.eat("#") => '\n',
                () => return,
            };
            self.rest = self.rest.split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    /// Up to a closing parenthesis, or the end.
    fn alternatives(&mut self) -> Result<Option<Preference>> {
        let (mut preference, mut branches) = (None, Vec::new());
        let (mut begin, mut length, mut are_plain) = (self.out.len(), 0, true);
        loop {
            self.skip_comments();
            if self.rest.is_empty() || self.rest.starts_with(')') {
                if are_plain && !branches.is_empty() {
                    branches.push((begin..self.out.len(), length));
                    self.put_longest_first(branches);
                }
                return Ok(preference);
            } else if self.eat("|") {
                branches.push((begin..self.out.len(), length));
                self.out.push('|');
                (begin, length) = (self.out.len(), 0);
                preference = Some(Preference::Longest);
            } else {
                let start = self.out.len();
                if self.constraint()? {
                    continue;
                }
                are_plain &= !self.rest.starts_with('(');
                let inner = self.atom()?;
                let end = self.out.len();
                preference = preference.or(self.quantifier(start)?).or(inner);
                are_plain &= self.out.len() == end;
                length += 1;
            }
        }
    }

    /// Reorders the branches just written, each of which has one length. Against `January`,
    /// `(Jan|January)(.*)` gives its first group the longer, and Rust's engines take the first.
    fn put_longest_first(&mut self, mut branches: Vec<(Range<usize>, usize)>) {
        let start = branches[0].0.start;
        branches.sort_by_key(|(_, length)| Reverse(*length));
        let texts: Vec<&str> = branches.into_iter().map(|(bytes, _)| &self.out[bytes]).collect();
        let sorted = texts.join("|");
        self.out.replace_range(start.., &sorted);
    }

    /// Something that matches no characters, and cannot be repeated.
    fn constraint(&mut self) -> Result<bool> {
        for opening in ["(?=", "(?!", "(?<=", "(?<!"] {
            if self.eat(opening) {
                let outer = std::mem::replace(&mut self.in_lookaround, true);
                self.backtracking = true;
                self.group(opening)?;
                self.in_lookaround = outer;
                return Ok(true);
            }
        }
        let spellings = ["^", "$", r"\A", r"\Z", r"\m", "[[:<:]]", r"\M", "[[:>:]]", r"\y", r"\Y"];
        let Some(spelling) = spellings.into_iter().find(|spelling| self.eat(spelling)) else {
            return Ok(false);
        };
        let (start, end) = (format!("(?<!{WORD})(?={WORD})"), format!("(?<={WORD})(?!{WORD})"));
        // The backtracking engine's own word boundaries are Unicode's.
        self.out.push_str(&match (spelling, self.backtracking) {
            ("^" | "$", _) if self.flags.anchors_match_at_newline => format!("(?m:{spelling})"),
            ("^" | r"\A", _) => r"\A".to_owned(),
            ("$" | r"\Z", _) => r"\z".to_owned(),
            (r"\y", false) => r"(?-u:\b)".to_owned(),
            (r"\Y", false) => r"(?-u:\B)".to_owned(),
            (r"\y", true) => format!("(?:{start}|{end})"),
            (r"\Y", true) => format!("(?!{start}|{end})"),
            (r"\m" | "[[:<:]]", false) => r"(?-u:\b{start})".to_owned(),
            (r"\m" | "[[:<:]]", true) => start,
            (_, false) => r"(?-u:\b{end})".to_owned(),
            (_, true) => end,
        });
        Ok(true)
    }

    fn group(&mut self, opening: &str) -> Result<Option<Preference>> {
        self.depth += 1;
        if self.depth > GROUP_DEPTH_MAX {
            return Err(invalid("regular expression is too complex"));
        }
        self.out.push_str(opening);
        let preference = self.alternatives()?;
        if !self.eat(")") {
            return Err(invalid("parentheses () not balanced"));
        }
        self.out.push(')');
        self.depth -= 1;
        Ok(preference)
    }

    fn atom(&mut self) -> Result<Option<Preference>> {
        match self.next().unwrap_or_default() {
            '(' if self.eat("?:") || self.in_lookaround => return self.group("(?:"),
            '(' => {
                let index = self.groups.len();
                self.groups.push(false);
                let preference = self.group("(")?;
                self.groups[index] = true;
                return Ok(preference);
            }
            '*' | '+' | '?' => return Err(invalid("quantifier operand invalid")),
            '{' if self.rest.starts_with(|digit: char| digit.is_ascii_digit()) => {
                return Err(invalid("quantifier operand invalid"));
            }
            '.' if self.flags.dot_stops_at_newline => self.out.push_str(r"[^\n]"),
            '.' => self.out.push_str("(?s:.)"),
            '[' => self.bracket()?,
            '\\' => match self.escape()? {
                Escape::Character(character) => self.character(character),
                Escape::Class(class) => self.out.push_str(class),
                Escape::BackReference(group)
                    if !self.in_lookaround && self.groups.get(group - 1) == Some(&true) =>
                {
                    self.backtracking = true;
                    self.out +=
                        &format!(r"(?{}:\{group})", if self.flags.ignore_case { "i" } else { "" });
                }
                Escape::BackReference(_) => return Err(invalid("invalid backreference number")),
            },
            character => self.character(character),
        }
        Ok(None)
    }

    /// Repeats the atom that was written from `start`, if a quantifier follows.
    fn quantifier(&mut self, start: usize) -> Result<Option<Preference>> {
        self.skip_comments();
        let mut is_exact = false;
        let repetition = match self.rest.as_bytes() {
            [b'*' | b'+' | b'?', ..] => self.next().map(String::from).unwrap_or_default(),
            [b'{', b'0'..=b'9', ..] => {
                self.next();
                let least = self.number(10, usize::MAX).unwrap_or(0);
                is_exact = !self.eat(",");
                let most = if is_exact { Some(least) } else { self.number(10, usize::MAX) };
                if self.rest.is_empty() {
                    return Err(invalid("braces {} not balanced"));
                }
                if !self.eat("}") || !(least..=REPETITIONS_MAX).contains(&most.unwrap_or(least)) {
                    return Err(invalid("invalid repetition count(s)"));
                }
                format!("{{{least},{}}}", most.map(|most| most.to_string()).unwrap_or_default())
            }
            _ => return Ok(None),
        };
        let is_lazy = self.eat("?");
        if is_lazy && !is_exact && repetition == "{1,1}" {
            // The idiom for making a whole group match as little as it can.
            self.out.insert_str(start, "(?U:");
            self.out.push(')');
        } else {
            self.out.extend([repetition.as_str(), if is_lazy { "?" } else { "" }]);
        }
        Ok((!is_exact).then_some(if is_lazy { Preference::Shortest } else { Preference::Longest }))
    }

    fn escape(&mut self) -> Result<Escape> {
        let malformed = || invalid(r"invalid escape \ sequence");
        if self.rest.starts_with(|digit: char| digit.is_ascii_digit()) {
            return self.numeric_escape().ok_or_else(malformed);
        }
        let code = match self.next().ok_or_else(malformed)? {
            'd' => return Ok(Escape::Class("[0-9]")),
            'D' => return Ok(Escape::Class("[^0-9]")),
            's' => return Ok(Escape::Class("[[:space:]]")),
            'S' => return Ok(Escape::Class("[^[:space:]]")),
            'w' => return Ok(Escape::Class(WORD)),
            'W' => return Ok(Escape::Class("[^0-9A-Z_a-z]")),
            'a' => Some(0x07),
            'b' => Some(0x08),
            't' => Some(0x09),
            'n' => Some(0x0a),
            'v' => Some(0x0b),
            'f' => Some(0x0c),
            'r' => Some(0x0d),
            'e' => Some(0x1b),
            'B' => Some(u32::from('\\')),
            'c' => self.next().map(|letter| u32::from(letter) & 0x1f),
            'x' => self.number(16, usize::MAX),
            letter @ ('u' | 'U') => {
                let (digits, before) = (if letter == 'u' { 4 } else { 8 }, self.rest.len());
                self.number(16, digits).filter(|_| before - self.rest.len() == digits)
            }
            other => (!other.is_ascii_alphanumeric()).then_some(other.into()),
        };
        code.and_then(char::from_u32).map(Escape::Character).ok_or_else(malformed)
    }

    /// A back reference if it could be one, and otherwise a character in octal.
    fn numeric_escape(&mut self) -> Option<Escape> {
        let digits = self.rest;
        let number = self.number(10, usize::MAX)? as usize;
        if !digits.starts_with('0') && (number <= 9 || number <= self.groups.len()) {
            return Some(Escape::BackReference(number));
        }
        self.rest = digits;
        let most = if digits.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
        self.number(8, most).and_then(char::from_u32).map(Escape::Character)
    }

    fn character(&mut self, character: char) {
        if self.flags.ignore_case && character.is_ascii_alphabetic() {
            self.out.extend([
                '[',
                character.to_ascii_lowercase(),
                character.to_ascii_uppercase(),
                ']',
            ]);
        } else {
            self.out += &spell(character);
        }
    }

    fn bracket(&mut self) -> Result<()> {
        let negated = self.eat("^");
        self.out.push_str(match (negated, self.flags.dot_stops_at_newline) {
            (true, true) => r"[^\n",
            (true, false) => "[^",
            (false, _) => "[",
        });
        let mut is_first = true;
        while std::mem::take(&mut is_first) || !self.eat("]") {
            let low = self.bracket_member()?;
            let is_range = !self.rest.starts_with("-]") && self.eat("-");
            match (low, if is_range { self.bracket_member()? } else { low }) {
                (None, _) if !is_range => {}
                (Some(low), Some(high)) if low <= high => self.range(low, high),
                _ => return Err(invalid("invalid character range")),
            }
        }
        self.out.push(']');
        Ok(())
    }

    /// Returns a character, which may be one end of a range, or writes a class.
    fn bracket_member(&mut self) -> Result<Option<char>> {
        let unbalanced = || invalid("brackets [] not balanced");
        for (opening, closing) in [("[:", ":]"), ("[.", ".]"), ("[=", "=]")] {
            if !self.eat(opening) {
                continue;
            }
            let name;
            (name, self.rest) = self.rest.split_once(closing).ok_or_else(unbalanced)?;
            if opening != "[:" {
                return name.parse().map(Some).map_err(|_| invalid("invalid collating element"));
            }
            if !CLASS_NAMES.contains(&name) {
                return Err(invalid("invalid character class"));
            }
            let has_case = self.flags.ignore_case && matches!(name, "lower" | "upper");
            self.out.extend(["[:", if has_case { "alpha" } else { name }, ":]"]);
            return Ok(None);
        }
        match self.next().ok_or_else(unbalanced)? {
            '\\' => match self.escape()? {
                Escape::Character(character) => Ok(Some(character)),
                Escape::Class(class) => {
                    self.out.push_str(class);
                    Ok(None)
                }
                Escape::BackReference(_) => Err(invalid(r"invalid escape \ sequence")),
            },
            character => Ok(Some(character)),
        }
    }

    fn range(&mut self, low: char, high: char) {
        self.out += &format!("{}-{}", spell(low), spell(high));
        if self.flags.ignore_case {
            for letter in (low..=high.min('z')).filter(char::is_ascii_alphabetic) {
                self.out.extend([letter.to_ascii_lowercase(), letter.to_ascii_uppercase()]);
            }
        }
    }
}

fn spell(character: char) -> String {
    match character.is_ascii_alphanumeric() {
        true => character.to_string(),
        false => format!(r"\x{{{:x}}}", u32::from(character)),
    }
}
