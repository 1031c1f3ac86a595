"""The ordinary words of error messages. Redaction masks other words, since they may be someone's data.

Add a word here in its base form when a diagnosis masks it needlessly. Do not add names of people or places.
"""

import re
from functools import lru_cache

_GRAMMAR = """
a about above across after again against ahead all almost alone along already also although always am among an and
another any anymore anything anywhere are aren't around as at away back be because been before began begun behind being
below beside besides best better between beyond both bought broke broken brought built but by came can can't cannot
caught children chose chosen could couldn't criteria despite did didn't do does doesn't don't done down drawn due
during e.g each either else elsewhere enough etc even ever every everything except far fell few five for forgot
forgotten found four from frozen further gave given gone got grew grown had hadn't has hasn't have haven't held hence
here hidden how however hung i i.e if in indices inside instead into is isn't it it's its itself just kept known laid
least left less let lost made many matrices may maybe meant met might more most much must my neither never next no
nobody none nor not nothing now of off often on once one only onto or other otherwise our out outside over own paid per
perhaps please quite ran rather said same sat saw seen sent shall should shouldn't shown since so some somebody someone
something sometimes somewhere soon sorry spent still stood stuck such taken ten than that the their them then there
therefore these they third this those though thought three threw through thrown thus to together told too took toward
twice two under understood unless until up upon us versus vertices very via vs was wasn't we went were weren't what
whatever when whenever where whereas whether which while who whom whose why will with withdrawn within without won't
worse would written wrote yes yet you your zero
"""
_GENERAL = """
abandon ability able abnormal abort absent absolute abstract accept access accident accommodate accord account
accumulate accurate achieve acknowledge acquire act action activate active activity actual adapt adaptive add addition
additional address adjust admin administrator admission admit advance advice affect affinity age agent aggregate
aggregation agree algorithm alias align alive allocate allocation allow alter alternate alternative ambiguous amount
analyse analysis analyze ancestor annotation anonymous answer appear append applicable application apply appropriate
approve approximate arbitrary architecture archive area argument arithmetic array arrive artifact ascend ask assemble
assert assertion assign assignment assist associate assume atomic attach attempt attribute audit authenticate
authentication authorise authority authorization authorize auto automatic automatically availability available average
avoid await aware background backup backward bad balance bandwidth barrier base basic batch become begin behave
behavior behaviour belong big billing binary bind bit blank block body boolean boot bootstrap bottom bound boundary
brace bracket branch break brief bring broadcast broker bucket budget buffer bug build bulk bundle busy bypass byte
cache calculate calendar call callback cancel cancellation candidate cap capability capacity capture card cardinality
care carry cartesian cascade case cast catalog catch category cause cell certain certificate certification chain chance
change channel character charge check checkpoint checksum child choice choose chunk circuit circular claim class
classic clause clean cleanup clear client clock clone close closure cloud cluster coalesce code coerce collate
collation collect collection collision colon column combination combine come comma command comment commit common
communicate communication compact compaction company compare comparison compatibility compatible compilation compile
complete completion complex component compose composite compound compress compression computation compute concatenate
concurrency concurrent condition configuration configure confirm conflict conform connect connection connector
consecutive consider consistency consistent console consolidate consolidation constant constraint construct constructor
consume consumer contact contain container content context contiguous continue continuous contract control controller
convention converge conversion convert coordinate coordinator copy cordon core correct correlate correspond corrupt
corruption cost count counter country cover crash create creation credential credit critical cross currency current
cursor custom customer cut cycle cyclic daemon daily damage data database dataset date day dead deadline deadlock debug
decide decimal declaration declare decline decode decommission decompress decrease decrypt dedicate deduplicate deep
default defer define definition degree delay delegate delegation delete deletion deliberate delimit delimiter deliver
delivery demand denial dense deny depend dependency dependent deploy deployment deprecate depth derive descend describe
description descriptor deserialization deserialize design desire destination destroy detach detail detect determinate
determine deterministic develop device diagnostic dialect dictionary die differ difference different digest digit
dimension direct direction directory dirty disable disassociate discard disconnect discover discovery disk dispatch
display disrupt disruption distance distinct distribute distribution divide division divisor document documentation
domain dot double downgrade download downstream drain drift drive driver drop dry dummy dump duplicate duration dynamic
eager early edge edit effect effective element eligible email embed emit employee empty enable enclose encode encounter
encrypt encryption end endpoint enforce engine enrich ensure enter entire entity entry environment ephemeral epoch
equal equality equivalent error escape essential establish estimate evaluate evaluation event eventual evict eviction
evolution evolve exact examine example exceed exception excess excessive exchange exclude exclusive executable execute
execution executor exhaust exist existence exit expand expect expectation expensive experience experimental expiration
expire expiry explain explicit explode exponent export expose express expression extend extension external extra
extract fact factor factory fail failure fair fake fall fallback false family fast fatal fault feature feed fetch field
figure file fill filter final finalize find fine finish finite fire first fit fix flag flaky flat flatten float flow
flush folder follow footer forbid forbidden force foreign fork form format forward fraction fragment frame framework
free frequency frequent fresh full function future gap garbage gate gateway gather general generate generation
generator generic geometry get give global go good grace graceful grant graph great group grow guarantee guard guess
guide half halt hand handle handler handshake hang happen hard hardware hash head header health healthy heap heartbeat
heavy help hide hierarchy high hint history hit hold home hook host hot hour huge identical identifier identify
identity idle ignore illegal image immediate imminent immutable impersonate implement implementation implicit imply
import important impossible improper improve inactive include inclusive income incompatible incomplete inconsistent
incorrect increase increment incremental indent indentation independent indeterminate index indicate individual infer
inference infinite infinity inform information ingest ingestion inherit initial initialise initialization initialize
initiate inject inline inner input insecure insert inspect install installation instance instant instantiate
instruction insufficient integer integral integration integrity intend intent intentional interact interactive
interface intermediate intermittent internal interpret interpreter interrupt interruption intersect interval introduce
invalid invalidate inventory invocation invoice invoke involve isolate isolation issue item iterable iterate iteration
iterator job join journal keep kernel key keyword kill kind know label lack lag language large last late latency
lateral latest launch layer layout lazy lead leader leaf leak learn lease leave ledger legacy legal length letter level
library license life lifetime like likely limit limitation line lineage linear link list listen listener literal little
live load local locale locality locate location lock log logic logical login long look lookup loop lose loss lot low
machine magic mail main maintain maintenance major make malformed manage management manager mandatory manifest manner
manual map margin mark marker marshal mask master match materialize math matrix matter max maximum mean measure
mechanism media medium meet member memory mention merge message metadata method metric middle migrate migration min
minimum minor minus minute mirror mismatch miss mistake mix mode model modification modify module modulo moment monitor
month mount move multi multiple multiply mutable mutate name namespace narrow native natural near necessary need
negative negotiate nest net network new night node noise normal normalize note notebook notice notify null number
numeric object observe obsolete obtain occupy occur occurrence odd offer offline offset old omit online open operand
operate operation operational operator optimization optimize option optional order ordinal ordinary organization origin
original orphan outage outbound outcome outdated outer output outstanding overflow overhead overlap overload override
overwrite overwritten owner ownership pack package packet pad page pair panic parallel parallelism parameter parent
parenthesis parse part partial particular partition party pass passphrase password past patch path pattern pause
payload payment peak peer pend percent percentage percentile perform performance period periodic permanent permission
permit persist persistence persistent phase phone physical pick piece pin ping pipe pipeline pivot place placeholder
plain plan platform plugin plus pod point pointer poison policy poll pool populate port portion position positive
possible post potential power precede precise precision precondition predicate predict preempt preemption prefer
preference prefix premature preparation prepare presence present preserve pressure prevent preview previous price
primary primitive principal print prior priority private privilege probable probe problem procedure proceed process
processor produce producer product production profile program progress prohibit project projection promise prompt
propagate proper property protect protocol provide provider provision proxy prune public publish pull purge purpose
push put qualify quality quantity query question queue quick quit quorum quota quote race raise random range rank rate
ratio raw reach read ready real realm reason receipt receive recent recipient reclaim recognise recognize recommend
reconcile record recover recovery recursion recursive redact redirect reduce redundant refer reference reflect
reflection refresh refuse regard region register registration registry regular reject relate relation relationship
relative release relevant reliable rely remain remainder remote removal remove renew repair repeat replace replacement
replica replicate replication reply report repository represent representation request require requirement rescue
reservation reserve reset resident resolution resolve resource respect respond response rest restore restrict
restriction result resume retain retention retrieve retry return revenue reverse revert review revision revoke right
risk role roll rollback root rotate round route routine row rule run runtime safe safety sale salt sample sandbox
sanity satisfy save say scalar scale scan schedule scheduler schema scheme scope score scratch script seal search
second secondary secret section secure security see seed seek seem segment select selection selector self semantic send
sense sensitive sensor separate separator sequence serial serialise serialization serialize series serve server service
session set setting setup several severe shape shard share shell shift ship short show shrink shuffle shut shutdown
side sign signal signature silent similar simple simulate simultaneous single singular sink site situation size skew
skip sleep slice slot slow small snapshot socket soft software solution solve sort source space span spare sparse spawn
special specific specification specify speculation speculative speed spill split spot square stable stack stage stale
stall standalone standard star start startup state statement static statistic status stay step stock stop storage store
strange strategy stream strict string strip strong structure style subject submission submit subscribe subscript
subscription subsequent subset substitute subtract succeed success successful sufficient suffix suggest suggestion suit
suitable sum summary super supply support suppose suppress sure suspend swap switch symbol symbolic sync synchronize
synchronous syntax system tab table tag tail taint take talk target task team tell template temporary tenant term
terminal terminate termination test text thing think thread threshold throttle throughput throw ticket tier time
timeout timestamp tiny today token tolerance tolerate toleration tool top topic topology total touch trace track
traffic trail train transaction transfer transform transformation transient transition translate transmit transport
trash treat tree trigger trim trouble true truncate trust truth try tune tunnel tuple turn type typical typo unable
underflow underlying understand union unique unit universal update upgrade upload upper upstream usage use useful user
usual utility utilization valid validate validation validity value variable variant various vary vector vendor verbose
verification verify version vertex view violate violation virtual visible visit void volume wait wake walk want
warehouse warm warn warning watch watermark way weak web week weight well whitespace whole wide width wildcard window
wire wish word work workaround worker workflow workload workspace world wrap write wrong year yield zone
"""
_TECHNICAL = """
abfs accessible acl adls aes akka alphanumeric amazon amd ansi apache api app aqe arg argv arm arn arrow ascii async
asynchronous asyncio attr auth avg avro aws azure b backend backoff backslash base64 bash bigint bigquery bin bitmap
blob bom bool boto3 botocore builtin bytecode bz2 canonical cassandra celeborn cgroup char charset chmod chown cipher
classloader classpath cli cmd cni codec codegen col columnar concat conf config configmap conn connectivity consult
containerd cookie coroutine cpu crc cron csi csv cte cuda cudf dangerous databricks dataframe datanode dataproc
datasource datatype datetime db dbfs ddl degrade delta derby dev df dfs dict dir dml dns docker doing dtype dynamodb
ec2 ecr eks elasticsearch emr entrypoint enum env eof eol err errno etag etl eval exec existent ext4 fd filename
filesystem finalizer fingerprint float32 float64 fn foreach fs fsync ftp func functionality gb gc gcp gcs getaddrinfo
getter gid git gke glibc glob glue gluten going google gpu grpc gss guava gzip hadoop hbase hdfs hex hive hostname html
http https hudi iam iceberg id idempotent ids idx impl inf info inherent init inode int int32 int64 io ip ipv4 ipv6 iso
istio ivy jackson jar java jdbc jdk jetty jks jni jre json jvm jwt k8s kafka karpenter kb kerberos keystore keytab
kinesis kms kryo kube kubectl kubelet kubernetes kwarg lambda ldap len lib lifecycle linux liveness localhost log4j
logon lz4 malloc maven mb md5 mem meta metaspace metastore microbatch microsecond microsoft millis millisecond mkdir
mmap mongo mongodb ms msg mutual mysql namenode nan nanosecond ndarray netty newline nfs nil non nonce noop ns num
numpy nvidia oauth oci odbc ok oom op opt oracle orc os panda param parentheses parquet passwd pem
persistentvolumeclaim photon pickle pid pip pkix postgres postgresql precedence proc proto protobuf pvc py py4j pyarrow
pyspark python rapids rbac rdd readiness rebase redis redshift ref regex regexp rename repl repo req rerun reuse
rocksdb rpc rsa rss runc s s3 s3a sas sasl scala sdk sec selinux semicolon seq serde serviceaccount sftp sh sha sidecar
sigabrt sigbus sigkill sigsegv sigterm sklearn smallint smtp snappy snowflake spark spec spell sql sqlstate src ssh ssl
stacktrace stat std stderr stdin stdout str struct sts sub surround suspicious symlink sys tar tb tcp temp tensor
themselves thrift tid timezone tini tinyint tls tmp todo torch traceback truststore ttl txn udaf udf udp udtf ui uid
ulimit underscore unicode uniffle unix unsafe upsert uri url urllib3 username usr utc utf utf-8 utf8 util uuid var
varchar vault velox vm vpc wal webhook websocket x509 xgboost xml yaml yarn zip zlib zookeeper zstd
"""
_WORDS = frozenset(f"{_GRAMMAR} {_GENERAL} {_TECHNICAL}".split())
_UNITS = ("KiB", "MiB", "GiB", "TiB", "kB")
_PREFIXES = ("un", "re", "non", "sub", "pre", "de", "dis", "mis", "in", "over", "auto", "multi")
# Each suffix, with what the base form may end in instead.
_SUFFIXES = {
    **dict.fromkeys(("s", "es", "'s", "ly", "ment", "ness", "less", "ful"), ("",)),
    **dict.fromkeys(("ed", "ing", "er", "est", "or", "able", "al", "ion", "ation", "ive"), ("", "e")),
    **dict.fromkeys(("ies", "ied", "ier", "iest", "ily", "iable"), ("y",)),
    "bly": ("ble",),
    "bility": ("ble",),
}
_MIN_STEM_LENGTH = 3
_PARTS = re.compile(r"[A-Z]?[a-z']+\d*|[A-Z]+\d*(?![a-z])|[^._/-]")


@lru_cache(maxsize=4096)
def is_word(text: str) -> bool:
    """Whether this is one ordinary word, in any inflection."""
    is_cased_normally = text in (text.lower(), text.upper(), text.capitalize())
    return text in _UNITS or (is_cased_normally and _is_derived(text.lower(), steps=3))


def is_made_of_words(text: str) -> bool:
    """Whether this is ordinary words joined together, like `getFileStatus`, `off-heap` or `RESERVE_SLOTS_FAILED`."""
    parts = _PARTS.findall(text)
    return is_word(text) or (bool(parts) and all(len(part) > 1 and is_word(part) for part in parts))


def _is_derived(word: str, steps: int) -> bool:
    if word in _WORDS:
        return True
    stems = [word.removeprefix(prefix) for prefix in _PREFIXES if word.startswith(prefix) and len(word) > 6]
    for suffix, endings in _SUFFIXES.items():
        if word.endswith(suffix):
            stem = word.removesuffix(suffix)
            stems += [stem + ending for ending in endings]
            stems += [stem[:-1]] if stem[-1:] == stem[-2:-1] else []  # As in "stopped".
    return steps > 0 and any(len(stem) >= _MIN_STEM_LENGTH and _is_derived(stem, steps - 1) for stem in stems)
