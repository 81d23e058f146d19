package expr

import (
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// The parser is built on first use, since most commands never need it.
var (
	tokens = sync.OnceValue(func() lexer.Definition {
		return lexer.MustSimple([]lexer.SimpleRule{
			{Name: "space", Pattern: `[\s\p{Zs}]+|--[^\n]*|(?s:/\*.*?\*/)`},
			{Name: "Number", Pattern: `(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?[a-zA-Z]*`},
			{Name: "String", Pattern: `(?s:[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*")`},
			{Name: "Word", Pattern: `[\pL_][\pL\pN_]*`},
			{Name: "Quoted", Pattern: "`(?:[^`]|``)*`"},
			{Name: "Unclosed", Pattern: `/\*`},
			{Name: "Symbol", Pattern: `<=>|<>|<=|>=|!=|==|\|\||::|[-+*/%<>=!&|^~(),.\[\]]`},
		})
	})
	parser = sync.OnceValue(func() *participle.Parser[disjunction] {
		return participle.MustBuild[disjunction](
			participle.Lexer(tokens()), participle.CaseInsensitive("Word"), participle.UseLookahead(1))
	})
)

// The grammar, from the loosest binding to the tightest. Repetition stands in
// for recursion wherever it can, so that only brackets and CASE nest.

type disjunction struct {
	Terms []*conjunction `parser:"@@ ('OR' @@)*"`
}

type conjunction struct {
	Terms []*negation `parser:"@@ ('AND' @@)*"`
}

type negation struct {
	Nots  []string   `parser:"@('NOT' | '!')*"`
	Value *operation `parser:"@@"`
	Test  *test      `parser:"@@?"`
}

type test struct {
	Is      *isTest        `parser:"  'IS' @@"`
	Not     bool           `parser:"| @'NOT'? ("`
	In      []*disjunction `parser:"    'IN' '(' @@ (',' @@)* ')'"`
	Between []*operation   `parser:"  | 'BETWEEN' @@ 'AND' @@"`
	Match   string         `parser:"  | @('LIKE' | 'ILIKE' | 'RLIKE' | 'REGEXP')"`
	Pattern *operation     `parser:"    @@"`
	Escape  string         `parser:"    ('ESCAPE' @String)? )"`
}

type isTest struct {
	Not      bool       `parser:"@'NOT'? ("`
	What     string     `parser:"  @('NULL' | 'UNKNOWN' | 'TRUE' | 'FALSE')"`
	Distinct *operation `parser:"| 'DISTINCT' 'FROM' @@ )"`
}

// operation is a flat run of binary operators; lowering applies their precedence.
type operation struct {
	First *operand `parser:"@@"`
	Rest  []*step  `parser:"@@*"`
}

type step struct {
	Op      string   `parser:"@('=' | '==' | '<>' | '!=' | '<' | '<=' | '>' | '>=' | '<=>' | '+' | '-' | '||' | '*' | '/' | '%' | 'DIV' | '&' | '|' | '^')"`
	Operand *operand `parser:"@@"`
}

type operand struct {
	Signs    []string  `parser:"@('-' | '+' | '~')*"`
	Primary  *primary  `parser:"@@"`
	Suffixes []*suffix `parser:"@@*"`
}

type suffix struct {
	Field string       `parser:"  '.' @(Word | Quoted)"`
	Index *disjunction `parser:"| '[' @@ ']'"`
	Cast  *typeName    `parser:"| '::' @@"`
}

type primary struct {
	Number   string       `parser:"  @Number"`
	Strings  []string     `parser:"| @String+"`
	Group    *disjunction `parser:"| '(' @@ ')'"`
	Case     *caseForm    `parser:"| 'CASE' @@"`
	Cast     *castForm    `parser:"| @@"`
	Extract  *extractForm `parser:"| 'EXTRACT' '(' @@ ')'"`
	Interval *interval    `parser:"| (?= 'INTERVAL' ('-'? Number Word | String)) 'INTERVAL' @@"`
	Named    *named       `parser:"| (?! 'AND' | 'OR' | 'NOT' | 'WHEN' | 'THEN') @@"`
}

type caseForm struct {
	Subject *disjunction `parser:"((?! 'WHEN') @@)?"`
	Arms    []*arm       `parser:"@@+"`
	Else    *disjunction `parser:"('ELSE' @@)? 'END'"`
}

type arm struct {
	When *disjunction `parser:"'WHEN' @@"`
	Then *disjunction `parser:"'THEN' @@"`
}

type castForm struct {
	Name  string       `parser:"@('CAST' | 'TRY_CAST') '('"`
	Value *disjunction `parser:"@@"`
	Type  *typeName    `parser:"'AS' @@ ')'"`
}

type typeName struct {
	Text string `parser:"@Word (@'(' @Number (@',' @Number)? @')')?"`
}

type extractForm struct {
	Field string       `parser:"@Word 'FROM'"`
	Value *disjunction `parser:"@@"`
}

type interval struct {
	Parts []string `parser:"((@'-'? @Number | @String) @('YEAR' | 'YEARS' | 'MONTH' | 'MONTHS' | 'WEEK' | 'WEEKS' | 'DAY' | 'DAYS' | 'HOUR' | 'HOURS' | 'MINUTE' | 'MINUTES' | 'SECOND' | 'SECONDS' | 'MILLISECOND' | 'MILLISECONDS' | 'MICROSECOND' | 'MICROSECONDS'))+ | @String"`
}

// named is a column, a call, or a typed literal such as DATE '2024-06-02'.
type named struct {
	Name    string         `parser:"@(Word | Quoted)"`
	Literal string         `parser:"( @String"`
	Call    bool           `parser:"| @'('"`
	Args    []*disjunction `parser:"  ((?! ')') @@ (',' @@)*)? ')' )?"`
}
