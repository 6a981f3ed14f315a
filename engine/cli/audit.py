"""`regionlens audit`: list suspect keywords and cross-split near-duplicates, or export the keywords."""

import argparse

from engine.analysis.audit import CrossSplitDuplicate, KeywordAudit, KeywordIssue, audit_keywords
from engine.cli.shared import build_method, logger, make_runtime_options, open_dataset, show_progress
from engine.export.keyword_table import write_keyword_table
from engine.export.results import check_json, round_score, write_report

_DEFAULT_ROW_COUNT = 20


def run_command(args: argparse.Namespace) -> None:
    if args.json:
        check_json(args.json, overwrite=args.overwrite)
    with show_progress() as progress:
        dataset = open_dataset(args, progress)
        if args.export_keywords:
            write_keyword_table(dataset, args.export_keywords, overwrite=args.overwrite)
            logger.info("Wrote %s.", args.export_keywords)
            return
        audit = audit_keywords(
            dataset, build_method(args), runtime=make_runtime_options(args), progress=progress
        )
    if args.json:
        document = {
            "issues": map(_serialize_issue, audit.issues[: args.top]),
            "duplicates": map(_serialize_duplicate, audit.duplicates[: args.top]),
        }
        write_report(document, args.json, overwrite=args.overwrite)
    else:
        _print_audit(audit, args.top or _DEFAULT_ROW_COUNT)


def _print_audit(audit: KeywordAudit, row_count: int) -> None:
    print(f"Suspect keywords: {_format_count(len(audit.issues), row_count)}")
    for issue in audit.issues[:row_count]:
        region = "at {},{} size {}×{}".format(*issue.box)
        print(f"{issue.score:6.3f}  {issue.kind:7}  {issue.word}  {issue.photo.path}  ({region})")
    print(f"Near-duplicates across splits: {_format_count(len(audit.duplicates), row_count)}")
    for duplicate in audit.duplicates[:row_count]:
        photos = (duplicate.photo, duplicate.other_photo)
        print(f"{duplicate.similarity:6.3f}", *(f"{p.path} ({p.split or 'train'})" for p in photos), sep="  ")


def _format_count(total_count: int, row_count: int) -> str:
    return f"{total_count:,}" if total_count <= row_count else f"the first {row_count:,} of {total_count:,}"


def _serialize_issue(issue: KeywordIssue) -> dict[str, object]:
    return {
        "path": str(issue.photo.path),
        "name": issue.photo.name,
        "word": issue.word,
        "kind": issue.kind,
        "score": round_score(issue.score),
        "region": {"level": issue.level, "segment": issue.segment, "box": issue.box},
    }


def _serialize_duplicate(duplicate: CrossSplitDuplicate) -> dict[str, object]:
    return {
        "path": str(duplicate.photo.path),
        "split": duplicate.photo.split,
        "other_path": str(duplicate.other_photo.path),
        "other_split": duplicate.other_photo.split or "train",
        "similarity": round_score(duplicate.similarity),
    }
