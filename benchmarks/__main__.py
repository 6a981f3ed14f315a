"""`python -m benchmarks DATA [SECTION...]` prints every figure as a Markdown table."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks import (
    accuracy,
    annotating,
    audit,
    figures,
    finished_photos,
    formats,
    library_comparison,
    maps,
    mask_learning,
    mask_prompts,
    network,
    photo_words,
    projection,
    reading,
    refinement,
    scale,
    search,
    segmentation,
    stored_masks,
    sweep,
    window,
    window_editing,
    window_memory,
    window_prompts,
    window_review,
    window_scores,
    word_thresholds,
    zero_shot,
)

SECTIONS = {
    "paper": accuracy.measure_paper_method,
    "words": accuracy.measure_top_five,
    "maps": maps.measure_default_method,
    "maps-semantic": maps.measure_semantic,
    "maps-others": maps.measure_other_methods,
    "masks-few-keywords": mask_learning.measure_few_keywords,
    "masks-chairs": mask_learning.measure_chairs,
    "masks-well-trained": mask_learning.measure_well_trained,
    "masks-update": mask_learning.measure_update_time,
    "refinement": refinement.measure_accuracy,
    "refinement-semantic": partial(refinement.measure_accuracy, descriptor="semantic"),
    "refinement-speed": refinement.measure_speed,
    "stored-masks": lambda data_directory: stored_masks.count_changed_pixels(),
    "mask-operations": lambda data_directory: stored_masks.measure_operations(),
    "few-photos": accuracy.measure_few_photos,
    "target-precision": word_thresholds.measure_target_precision,
    "few-words": photo_words.measure_small_vocabularies,
    "near-duplicates": photo_words.measure_near_duplicates,
    "review-effects": photo_words.measure_review_effects,
    "zero-shot": zero_shot.measure_corel,
    "zero-shot-alone": zero_shot.measure_zero_shot,
    "zero-shot-peers": zero_shot.measure_peers,
    "covering": segmentation.measure_covering,
    "segmentation": segmentation.measure_segmentation_speed,
    "libraries": library_comparison.compare_with_libraries,
    "network": network.compare_dinov2,
    "siglip": network.compare_siglip,
    "sam-encoder": network.compare_sam_encoder,
    "prompts": mask_prompts.measure_accuracy,
    "prompts-val": partial(mask_prompts.measure_accuracy, split="val"),
    "prompt-latency": mask_prompts.measure_latency,
    "prompt-speed": window_prompts.measure_prompt_latency,
    "search-quality": search.measure_ranking,
    "search": search.measure_latency,
    "semantic-memory": search.measure_memory,
    "annotating": annotating.measure_annotation_speed,
    "audit": audit.measure_average_precision,
    "sweep": sweep.measure_threshold_sweep,
    "reading": lambda data_directory: reading.measure_reading(),
    "formats": lambda data_directory: formats.measure_format_readers(),
    "figures": figures.measure_label_coverage,
    "finished-photos": finished_photos.measure_opening,
    "trustworthiness": projection.measure_trustworthiness,
    "scatter": projection.measure_speed,
    "window": window.measure_on_corel,
    "slider": window.measure_slider,
    "slider-scores": window_scores.measure_slider,
    "launch": window.measure_launch,
    "brush-speed": lambda data_directory: window_editing.measure_brush_latency(),
    "edit-speed": window_editing.measure_edit_latency,
    "window-memory": lambda data_directory: window_memory.measure_memory(),
    "review-keys": window_review.count_review_keys,
    "first-suggestions": window_review.measure_first_suggestion,
    "commands": scale.measure_commands,
    "growth-analysed": scale.measure_cached_growth,
    "growth-classic": partial(scale.measure_growth, descriptor="classic"),
    "growth-dinov2": partial(scale.measure_growth, descriptor="dinov2"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of datasets that docs/benchmarks.md describes")
    parser.add_argument("sections", nargs="*", help=f"some of: {', '.join(SECTIONS)} (default: all)")
    args = parser.parse_args()
    if unknown := set(args.sections).difference(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    print("| Measure | Result | Target |\n|---|---|---|")
    for section in args.sections or SECTIONS:
        for row in SECTIONS[section](args.data.absolute()):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
