"""The checks that run before a render starts. They write nothing, and decode no plate pixels."""

from unwire.errors import InputError
from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.plates import output_files
from unwire.plates.formats import check_output_suffix
from unwire.plates.layers import find_layer
from unwire.plates.write import COMPRESSIONS
from unwire.render.job import ViewJob
from unwire.render.repair_area import explain_empty_shot


def validate_job(job: ViewJob) -> None:
    """Raise InputError for invalid outputs, inconsistent frames, or a shot with nothing to repair on any frame."""
    _validate_outputs(job)
    _validate_frames(job)
    if cause := explain_empty_shot(job.shot, job.plate, job.source.wires, job.frames):
        raise InputError(f"nothing to repair: {cause}", str(job.plate.sequence))


def _validate_outputs(job: ViewJob) -> None:
    check_output_suffix(job.plate_format, str(job.plate.sequence), job.output.suffix, str(job.output))
    if (compression := job.options.compression) and (compression not in COMPRESSIONS or job.plate_format != "openexr"):
        raise InputError(f"--compression is for EXR, and one of the lossless {', '.join(COMPRESSIONS)}")
    input_sequences = [job.plate.sequence, *job.source.wires.sequences]
    input_files = [clean.file for clean in job.shot.clean_plates]
    output_files.check_not_input(job.output, job.frames, input_sequences, input_files)
    if job.attention:
        output_files.check_exr_sequence(job.attention, job.frames)
        output_files.check_not_input(job.attention, job.frames, input_sequences, input_files)
        if output_files.has_same_name(job.attention, job.output):
            raise InputError("--attention and the output need different names", str(job.output))


def _validate_frames(job: ViewJob) -> None:
    """Check the headers of `job.frames`, then those of their possible reference frames."""
    offsets = range(-MAX_FRAME_OFFSET, MAX_FRAME_OFFSET + 1)
    nearby_frames = {frame + offset for frame in job.frames for offset in offsets} - set(job.frames)
    expected = f"{job.geometry.display} {job.plate_format}"
    for frame in job.frames + sorted(filter(job.source.is_usable_reference, nearby_frames)):
        header = job.plate.read_header(frame)
        geometry = header.parts[find_layer(header, job.plate.layer_name).part].geometry
        if (header.format, geometry.display) != (job.plate_format, job.geometry.display):
            actual = f"{geometry.display} {header.format}"
            raise header.make_error(f"the plate is {actual} here, but {expected} on frame {job.frames[0]}")
        job.source.wires.validate_frame(frame, geometry, as_reference=frame in nearby_frames)
