//! Which keywords may also be names, following the key word appendix of PostgreSQL's manual.

use sqlparser::keywords::Keyword::{self, *};
use sqlparser::keywords::{ALL_KEYWORDS, ALL_KEYWORDS_INDEX};

/// A word that the parser knows, and where it may still be a name.
pub struct KeywordListing {
    pub word: String,
    pub reserved: bool,
    pub column_name: bool,
    pub bare_label: bool,
}

pub fn list_keywords() -> impl Iterator<Item = KeywordListing> {
    ALL_KEYWORDS.iter().zip(ALL_KEYWORDS_INDEX).map(|(word, keyword)| KeywordListing {
        word: word.to_ascii_lowercase(),
        reserved: is_reserved(*keyword),
        column_name: is_column_name(*keyword),
        bare_label: is_bare_label(*keyword),
    })
}

/// Never a name without quotes, except after AS or a dot.
#[rustfmt::skip]
pub fn is_reserved(keyword: Keyword) -> bool {
    matches!(
        keyword,
        ALL | ANALYZE | AND | ANY | ARRAY | AS | ASC | ASYMMETRIC | BOTH | CASE | CAST | CHECK
            | COLLATE | COLUMN | CONSTRAINT | CREATE | CURRENT_CATALOG | CURRENT_DATE
            | CURRENT_ROLE | CURRENT_TIME | CURRENT_TIMESTAMP | CURRENT_USER | DEFAULT
            | DEFERRABLE | DESC | DISTINCT | DO | ELSE | END | EXCEPT | FALSE | FETCH | FOR
            | FOREIGN | FROM | GRANT | GROUP | HAVING | IN | INITIALLY | INTERSECT | INTO | LATERAL
            | LEADING | LIMIT | LOCALTIME | LOCALTIMESTAMP | NOT | NULL | OFFSET | ON | ONLY | OR
            | ORDER | PLACING | PRIMARY | REFERENCES | RETURNING | SELECT | SESSION_USER | SOME
            | SYMMETRIC | TABLE | THEN | TO | TRAILING | TRUE | UNION | UNIQUE | USER | USING
            | VARIADIC | WHEN | WHERE | WINDOW | WITH
    )
}

/// May name a column or a table. The others that are not reserved may still name a function.
#[rustfmt::skip]
pub fn is_column_name(keyword: Keyword) -> bool {
    !is_reserved(keyword) && !matches!(
        keyword,
        AUTHORIZATION | BINARY | COLLATION | CONCURRENTLY | CROSS | CURRENT_SCHEMA | FREEZE | FULL
            | ILIKE | INNER | IS | JOIN | LEFT | LIKE | NATURAL | NOTNULL | OUTER | OVERLAPS
            | RIGHT | SIMILAR | TABLESAMPLE | VERBOSE
    )
}

/// May name an output column without AS.
#[rustfmt::skip]
pub fn is_bare_label(keyword: Keyword) -> bool {
    !matches!(
        keyword,
        ARRAY | AS | CHAR | CHARACTER | CREATE | DAY | EXCEPT | FETCH | FILTER | FOR | FROM | GRANT
            | GROUP | HAVING | HOUR | INTERSECT | INTO | LIMIT | MINUTE | MONTH | NOTNULL | OFFSET
            | ON | ORDER | OVER | OVERLAPS | PRECISION | RETURNING | SECOND | TO | UNION | VARYING
            | WHERE | WINDOW | WITH | WITHIN | WITHOUT | YEAR
    )
}

/// PostgreSQL wants AS before these, but T-SQL writes `YEAR(d) Year`.
pub fn is_date_part(keyword: Keyword) -> bool {
    matches!(keyword, YEAR | MONTH | DAY | HOUR | MINUTE | SECOND)
}

#[rustfmt::skip]
pub fn is_call_without_parentheses(keyword: Keyword) -> bool {
    matches!(
        keyword,
        CURRENT_CATALOG | CURRENT_DATE | CURRENT_ROLE | CURRENT_SCHEMA | CURRENT_TIME
            | CURRENT_TIMESTAMP | CURRENT_USER | LOCALTIME | LOCALTIMESTAMP | SESSION_USER | USER
    )
}

/// Clauses of other databases, which sqlparser would find where PostgreSQL sees a name.
pub fn is_foreign(keyword: Keyword) -> bool {
    matches!(
        keyword,
        ANTI | ASOF | JSON_TABLE | MINUS | OPENJSON | PIVOT | QUALIFY | SEMI | UNNEST | UNPIVOT
    )
}
