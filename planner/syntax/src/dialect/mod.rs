//! PostgreSQL's query syntax, as a sqlparser dialect.
//!
//! sqlparser reads the clauses of a query. Operators and type names are read here, through its
//! hooks, because its own precedence and vocabulary are a blend of many databases'. As in
//! PostgreSQL, special syntax becomes a plain call or operator, which leaves the binder few forms:
//!
//! | Written | Tree |
//! |---|---|
//! | any operator but AND and OR | `BinaryOperator::Custom(symbol)` |
//! | `a LIKE b ESCAPE c` | `a ~~ like_escape(b, c)` |
//! | `EXTRACT(year FROM a)`, `a AT TIME ZONE b` | `extract('year', a)`, `timezone(b, a)` |
//! | `DATE '2000-01-01'` | a cast of the string |
//! | `integer`, `character varying(3)` | `DataType::Custom` of `int4`, `varchar(3)` |
//! | `SYMMETRIC a`, `VARIADIC a`, `GROUP BY DISTINCT a` | `Expr::Prefixed` |
//! | a chain of AND or OR | a balanced tree |
//! | `TRY_CAST(a AS t)`, `CONVERT(t, a)` | `Expr::Convert` |
//! | `DATEADD(day, 1, a)` | `dateadd('day', 1, a)` |
//!
//! The tree is for the binder, not for printing: keep the source's text to store an expression.

mod brackets;
mod hints;
mod keywords;
mod operators;
mod primary;
mod respell;
mod rowset;
mod special_calls;
mod tokens;
mod traversal;
mod tsql_calls;
mod tsql_tokens;
mod type_name;

use std::any::TypeId;

use sqlparser::ast::{DataType, Expr, ObjectName, ObjectNamePart};
use sqlparser::dialect::{Dialect, PostgreSqlDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

pub(crate) use brackets::mask_subscripts;
pub(crate) use hints::Hint;
pub(crate) use keywords::is_column_name;
pub use keywords::{KeywordListing, list_keywords};
pub(crate) use primary::next_subscript;
pub use rowset::OPENROWSET;
pub(crate) use rowset::fold_rowsets;
pub use tokens::{Exclusion, ROWS_FROM, prepare_tokens, split_exclusion};
pub use traversal::{Cycle, Search, Traversal, split_traversal};
pub(crate) use tsql_tokens::{BATCH_END, Respelled, is_separator, opens_statement, respell};
pub(crate) use type_name::add_collation;
pub use type_name::split_collation;

type Parsed<T> = Result<T, ParserError>;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Threescore {
    /// Statements need no semicolon, so a word that opens one is no alias.
    pub is_script: bool,
}

pub(crate) static SQL: Threescore = Threescore { is_script: false };
pub(crate) static SCRIPT: Threescore = Threescore { is_script: true };

impl Threescore {
    /// Whether the word just read belongs to the next statement.
    fn ends_statement(&self, parser: &Parser) -> bool {
        self.is_script && opens_statement(&parser.get_current_token().token)
    }
}

impl Dialect for Threescore {
    fn dialect(&self) -> TypeId {
        TypeId::of::<PostgreSqlDialect>()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        matches!(character, '"' | '[')
    }

    fn is_identifier_start(&self, character: char) -> bool {
        PostgreSqlDialect {}.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        PostgreSqlDialect {}.is_identifier_part(character)
    }

    /// Reads a whole expression, so that sqlparser never sees an operator.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed<Expr>> {
        Some(operators::expression(parser))
    }

    fn get_next_precedence(&self, _parser: &Parser) -> Option<Parsed<u8>> {
        Some(Ok(0))
    }

    fn parse_data_type(&self, parser: &mut Parser) -> Option<Parsed<DataType>> {
        Some(type_name::type_name(parser))
    }

    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        (keywords::is_bare_label(*keyword) || keywords::is_date_part(*keyword))
            && !self.ends_statement(parser)
    }

    fn is_table_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        // In `UPDATE t SET a = 1` the word is not an alias.
        let opens_assignments = *keyword == Keyword::SET
            && matches!(parser.peek_token_ref().token, Token::Word(_) | Token::LParen);
        keywords::is_column_name(*keyword) && !opens_assignments
    }

    fn is_table_factor_alias(&self, explicit: bool, word: &Keyword, parser: &mut Parser) -> bool {
        let is_clause = matches!(word, Keyword::PIVOT | Keyword::UNPIVOT);
        self.is_table_alias(word, parser)
            && !is_clause
            && (explicit || !self.ends_statement(parser))
    }

    fn is_table_factor(&self, keyword: &Keyword, _parser: &mut Parser) -> bool {
        !keywords::is_reserved(*keyword) || keywords::is_call_without_parentheses(*keyword)
    }

    fn supports_string_literal_column_alias(&self, explicit: bool) -> bool {
        explicit
    }

    fn supports_string_literal_table_alias(&self, _explicit: bool) -> bool {
        false
    }

    fn supports_left_associative_joins_without_parens(&self) -> bool {
        false
    }

    fn supports_cte_materialization(&self) -> bool {
        true
    }

    fn supports_empty_projections(&self) -> bool {
        true
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    /// Makes tokens of jsonb's `?`, `?|` and `?&`.
    fn supports_geometric_types(&self) -> bool {
        true
    }

    fn supports_named_fn_args_with_assignment_operator(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_order_by_using_operator(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }

    fn supports_table_inheritance_markers(&self) -> bool {
        true
    }

    fn supports_tilde_like_match_operator(&self) -> bool {
        true
    }

    fn supports_unicode_string_literal(&self) -> bool {
        true
    }
}

/// Whether a name is that of a function which is called without parentheses, such as `current_date`.
pub fn is_bare_call(name: &ObjectName) -> bool {
    matches!(&name.0[..], [ObjectNamePart::Identifier(word)] if word.quote_style.is_none()
        && keywords::is_call_without_parentheses(keyword_of(&Token::make_word(&word.value, None))))
}

/// The token so many places ahead. [`prepare_tokens`] has left no whitespace to skip.
fn ahead<'a>(parser: &'a Parser, distance: usize) -> &'a Token {
    &parser.token_at(parser.index() + distance).token
}

fn keyword_of(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// For PostgreSQL's keywords that sqlparser does not know.
pub fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}

fn unexpected<T>(parser: &Parser, expected: &str) -> Parsed<T> {
    parser.expected_ref(expected, parser.peek_token_ref())
}
