package change

import (
	"slices"

	"deltafs/delta/column"
	"deltafs/delta/expr"
	"deltafs/delta/schema"
)

// dependents lists the leaves of the generated columns that aren't assigned,
// but are computed from a column that is. Assigned is by field.
func dependents(s *schema.Schema, assigned []bool) (leaves []int, err error) {
	for i := range s.Fields {
		text, generated := s.Fields[i].Text(schema.KeyGeneration)
		if !generated || assigned[i] {
			continue
		}
		e, err := expr.Parse(text)
		if err != nil {
			return nil, err
		}
		// The table's rules have bound the expression already, so its columns exist.
		if slices.ContainsFunc(e.Columns(), func(path []string) bool { return assigned[s.Index(path[0])] }) {
			leaf, _ := s.LeafRange(i)
			leaves = append(leaves, leaf)
		}
	}
	return leaves, nil
}

// complete computes those leaves of updated rows afresh, and checks the rows.
// Other generated columns are only checked: were they computed too, a value
// that Spark gave in another time zone would change unasked.
func (e *edit) complete(b *column.Batch, dependents []int) error {
	if len(dependents) > 0 {
		fresh, err := e.rules.Regenerate(b)
		if err != nil {
			return err
		}
		for _, leaf := range dependents {
			b.Leaves[leaf] = fresh.Leaves[leaf]
		}
	}
	return e.rules.Check(b)
}
