package delta

import (
	"slices"

	"deltafs/delta/schema"
	"deltafs/delta/store"
)

const (
	textMap  = "map<string,string>"
	dvStruct = "struct<storageType:string,pathOrInlineDv:string,offset:int,sizeInBytes:int,cardinality:bigint>"
)

// actionSchema has a column for each action that a checkpoint may hold.
var actionSchema = func() *schema.Schema {
	t, err := schema.ParseType(`struct<
		txn:struct<appId:string,version:bigint,lastUpdated:bigint>,
		add:struct<path:string,partitionValues:` + textMap + `,size:bigint,modificationTime:bigint,dataChange:boolean,
			tags:` + textMap + `,deletionVector:` + dvStruct + `,baseRowId:bigint,defaultRowCommitVersion:bigint,
			clusteringProvider:string,stats:string>,
		remove:struct<path:string,deletionTimestamp:bigint,dataChange:boolean,extendedFileMetadata:boolean,
			partitionValues:` + textMap + `,size:bigint,tags:` + textMap + `,deletionVector:` + dvStruct + `,
			baseRowId:bigint,defaultRowCommitVersion:bigint>,
		metaData:struct<id:string,name:string,description:string,format:struct<provider:string,options:` + textMap + `>,
			schemaString:string,partitionColumns:array<string>,configuration:` + textMap + `,createdTime:bigint>,
		protocol:struct<minReaderVersion:int,minWriterVersion:int,readerFeatures:array<string>,writerFeatures:array<string>>,
		domainMetadata:struct<domain:string,configuration:string,removed:boolean>,
		checkpointMetadata:struct<version:bigint,tags:` + textMap + `>,
		sidecar:struct<path:string,sizeInBytes:bigint,modificationTime:bigint,tags:` + textMap + `>>`)
	if err != nil {
		panic(err)
	}
	return schema.New(t.Fields)
}()

// sidecar is how a V2 checkpoint names a file of its add and remove actions.
type sidecar struct {
	Path             store.URI `json:"path"`
	SizeInBytes      int64     `json:"sizeInBytes"`
	ModificationTime int64     `json:"modificationTime"`
}

// leafRange is the leaves from lo up to hi. It is empty for a field that isn't there.
type leafRange struct{ lo, hi int }

func (r leafRange) present() bool { return r.lo < r.hi }

func leavesUnder(s *schema.Schema, path ...string) (r leafRange) {
	for _, leaf := range s.Leaves {
		if len(leaf.Path) >= len(path) && slices.Equal(leaf.Path[:len(path)], path) {
			if !r.present() {
				r.lo = leaf.Index
			}
			r.hi = leaf.Index + 1
		}
	}
	return r
}

func leafList(ranges ...leafRange) (leaves []int) {
	for _, r := range ranges {
		for leaf := r.lo; leaf < r.hi; leaf++ {
			leaves = append(leaves, leaf)
		}
	}
	return leaves
}

// fileLeaves says where a schema has the fields of the add or the remove action.
type fileLeaves struct {
	all, path, partitionValues, size, modTime, deletedAt, dataChange, extended leafRange
	stats, tags, dv, baseRowID, commitVersion, clusteringProvider              leafRange
	parsedStats, parsedPartition                                               leafRange
}

func fileLeavesOf(s *schema.Schema, action string) *fileLeaves {
	at := func(field string) leafRange { return leavesUnder(s, action, field) }
	return &fileLeaves{
		all: leavesUnder(s, action), path: at("path"), partitionValues: at("partitionValues"), size: at("size"),
		modTime: at("modificationTime"), deletedAt: at("deletionTimestamp"), dataChange: at("dataChange"),
		extended: at("extendedFileMetadata"), stats: at("stats"), tags: at("tags"), dv: at("deletionVector"),
		baseRowID: at("baseRowId"), commitVersion: at("defaultRowCommitVersion"), clusteringProvider: at("clusteringProvider"),
		parsedStats: at(parsedStatsField), parsedPartition: at(parsedPartitionField),
	}
}

const (
	parsedStatsField     = "stats_parsed"
	parsedPartitionField = "partitionValues_parsed"
)

func structField(name string, fields []schema.Field) schema.Field {
	return schema.Field{Name: name, Type: schema.StructOf(fields...), Nullable: true}
}

func primitiveField(name string, t schema.Type) schema.Field {
	return schema.Field{Name: name, Type: t, Nullable: true}
}

// withAddFields returns actionSchema with more fields in the add action.
func withAddFields(more ...schema.Field) *schema.Schema {
	fields := slices.Clone(actionSchema.Fields)
	add := actionSchema.Index("add")
	fields[add] = structField("add", slices.Concat(fields[add].Type.Fields, more))
	return schema.New(fields)
}

// checkpointSchema is the schema in which d's checkpoints are written.
func (d *Definition) checkpointSchema() *schema.Schema {
	if !d.Config.StatsAsStruct {
		return actionSchema
	}
	stats := []schema.Field{primitiveField("numRecords", schema.Of(schema.Long))}
	if bounds := d.stats().fields(false); bounds != nil {
		stats = append(stats, structField("minValues", bounds), structField("maxValues", bounds))
	}
	if counts := d.stats().fields(true); counts != nil {
		stats = append(stats, structField("nullCount", counts))
	}
	more := []schema.Field{structField(parsedStatsField, append(stats, primitiveField("tightBounds", schema.Of(schema.Bool))))}
	var partition []schema.Field
	for _, f := range d.PartitionSchema.Fields {
		partition = append(partition, primitiveField(f.PhysicalName(d.Mapping), f.Type))
	}
	if partition != nil {
		more = append(more, structField(parsedPartitionField, partition))
	}
	return withAddFields(more...)
}

// fields returns the columns below n that have null counts, or else bounds.
func (n *statsTree) fields(counts bool) (fields []schema.Field) {
	for _, child := range n.children {
		switch kind := child.field.Type.Kind; {
		case !child.indexed || kind == schema.Void:
		case kind == schema.Struct:
			if inner := child.fields(counts); inner != nil {
				fields = append(fields, structField(child.name, inner))
			}
		case counts:
			fields = append(fields, primitiveField(child.name, schema.Of(schema.Long)))
		case hasBounds(kind):
			fields = append(fields, primitiveField(child.name, child.field.Type))
		}
	}
	return fields
}

// hasBounds reports whether Spark keeps a minimum and a maximum for a kind of column.
func hasBounds(k schema.Kind) bool {
	return k.Numeric() || k == schema.String || k == schema.Date || k == schema.Timestamp || k == schema.TimestampNTZ
}

// spellable keeps those of a checkpoint's parsed statistics that JSON has a spelling for.
func spellable(stored []schema.Field) (fields []schema.Field) {
	for _, f := range stored {
		isVariant := slices.ContainsFunc(f.Type.Fields, func(part schema.Field) bool {
			return part.Name == "metadata" && part.Type.Kind == schema.Binary
		})
		if hasBounds(f.Type.Kind) || f.Type.Kind == schema.Bool {
			fields = append(fields, primitiveField(f.Name, f.Type))
		} else if inner := spellable(f.Type.Fields); f.Type.Kind == schema.Struct && !isVariant && inner != nil {
			fields = append(fields, structField(f.Name, inner))
		}
	}
	return fields
}
