import { wordsOf } from '../word-set.js';

/** Keywords and types that may stand before a parenthesis, and are not calls. */
const SYNTAX = `
  select from where and or not xor in exists any all some as on using join lateral straight_join over filter within
  group by having values value row rows array case when then else between like ilike regexp rlike similar to is escape
  distinct distinctrow union intersect except limit offset first next only with recursive materialized partition
  window cube rollup sets grouping interval zone operator div mod index key against match columns copy for set
  tablesample bernoulli system repeatable both leading trailing collate of
  char character varchar varying nchar binary varbinary bit decimal numeric float double time timetz timestamp
  timestamptz datetime vector`;

/** Functions of PostgreSQL, MySQL, MariaDB and their usual extensions that change nothing. */
const PURE = `
  count sum avg min max every bool_and bool_or bit_and bit_or bit_xor any_value array_agg string_agg group_concat
  stddev stddev_pop stddev_samp std variance var_pop var_samp corr covar_pop covar_samp percentile_cont
  percentile_disc mode median row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value
  nth_value
  cast convert coalesce nullif ifnull isnull if nvl greatest least num_nulls num_nonnulls
  abs ceil ceiling floor round trunc truncate sign sqrt cbrt pow power exp ln log log2 log10 pi sin cos tan asin acos
  atan atan2 cot degrees radians random rand width_bucket conv crc32 bit_count
  lower upper lcase ucase initcap length char_length character_length octet_length bit_length concat concat_ws
  substr substring substring_index mid left right trim ltrim rtrim btrim lpad rpad replace translate overlay repeat
  reverse position strpos locate instr split_part starts_with format ascii chr ord space strcmp field elt find_in_set
  soundex normalize unaccent quote quote_ident quote_literal quote_nullable encode decode hex unhex to_hex to_base64
  from_base64 convert_from convert_to string_to_array string_to_table
  md5 sha sha1 sha2 sha224 sha256 sha384 sha512 digest hmac crypt gen_salt hashtext hashtextextended aes_encrypt
  aes_decrypt pgp_sym_encrypt pgp_sym_decrypt uuid uuidv4 uuidv7 gen_random_uuid uuid_generate_v4 uuid_to_bin bin_to_uuid
  now current_date current_time current_timestamp localtime localtimestamp clock_timestamp statement_timestamp
  transaction_timestamp curdate curtime sysdate utc_date utc_time utc_timestamp unix_timestamp from_unixtime age
  extract date date_part date_trunc date_bin date_add date_sub date_format datediff timediff timestampadd
  timestampdiff adddate subdate addtime subtime convert_tz timezone str_to_date time_format time_to_sec sec_to_time
  to_days from_days last_day year quarter month monthname week weekday weekofyear yearweek day dayname dayofmonth
  dayofweek dayofyear hour minute second microsecond make_date make_time make_timestamp make_timestamptz
  make_interval justify_interval to_char to_date to_number to_timestamp
  unnest cardinality generate_series generate_subscripts json to_json to_jsonb row_to_json
  to_tsvector to_tsquery plainto_tsquery phraseto_tsquery websearch_to_tsquery ts_rank ts_rank_cd ts_headline
  setweight similarity word_similarity levenshtein l2_distance cosine_distance inner_product time_bucket
  int4range int8range numrange daterange tsrange tstzrange isempty point host inet_aton inet_ntoa inet6_aton inet6_ntoa
  version database schema user current_user session_user current_database current_schema current_schemas
  current_setting connection_id found_rows row_count last_insert_id currval lastval format_type to_regclass to_regtype
  obj_description col_description pg_typeof pg_backend_pid pg_is_in_recovery pg_table_is_visible pg_size_pretty
  pg_relation_size pg_total_relation_size pg_database_size pg_sleep sleep is_free_lock is_used_lock`;

/** Families with too many members to list. */
const PURE_FAMILY = /^(JSONB?|ARRAY|REGEXP|ST|PG_GET)_/;

/** Functions that only lock, or set up the connection. */
export const CHORE_FUNCTION = /^(PG_(TRY_)?ADVISORY_\w+|GET_LOCK|RELEASE_LOCK|RELEASE_ALL_LOCKS|SET_CONFIG)$/;

const HARMLESS = wordsOf(`${SYNTAX} ${PURE}`);

/** Whether a word in upper case, followed by a parenthesis, is known to change nothing. */
export function isHarmless(word: string): boolean {
  return HARMLESS.has(word) || PURE_FAMILY.test(word);
}
