package demo

import "fmt"

// MountDir is where, in the demo's directory, the tour expects the table to be mounted.
const MountDir = "mnt"

// A Step is shell commands to try, and what they show.
type Step struct {
	Title    string
	Commands []string
}

// Tour returns things to try, in order, from the demo's directory. They need
// nothing but a shell and the usual Unix tools.
func Tour() []Step {
	const countGD = `wc -l "mnt/@latest/@where/province = 'GD'.csv"`
	return []Step{
		{"Any version is one file: .csv, .tsv, .jsonl, .parquet or .xlsx", []string{
			"head -5 mnt/@latest.csv",
			`awk -F, '$4 == "refunded"' mnt/@v/4.csv`,
		}},
		{"A filter is a file name", []string{
			`cp "mnt/@latest/@where/channel = 'live' and order_amt > 1000.xlsx" report.xlsx`,
			countGD,
		}},
		{fmt.Sprintf("See what version %d deleted", Mistake), []string{
			fmt.Sprintf("head -5 mnt/@diff/%d/removed.csv", Mistake),
		}},
		{"Bring those rows back, and keep the orders that came after", []string{
			fmt.Sprintf("cp mnt/@diff/%d/removed.parquet mnt/@append/", Mistake),
			countGD,
		}},
		{"Commit a CSV file as one version", []string{
			"cp " + NewOrders + " mnt/@staging/ && mv mnt/@staging/" + NewOrders + " mnt/@append/",
			"tail -3 mnt/@latest.csv",
		}},
		{"Every version is also a directory of plain Parquet", []string{
			"ls mnt/@v mnt/@latest/*",
		}},
		{"Maintain the table through control files", []string{
			`echo "--zorder-by province,channel" > mnt/@ctl/optimize && cat mnt/@ctl/optimize`,
			"cat mnt/README",
		}},
	}
}
