"""A second device for machines that have none. It computes on the CPU and keeps a GPU's rules.

Tensors on two devices, `numpy()`, a CPU generator and, with MPS's rules, float64 all raise, as they
do on a GPU. Not imitated: autocast, SDPA's kernels, rounding, DDP and operations that MPS lacks.
`install` cannot be undone, so it needs a process of its own.
"""

import functools
import sys
from dataclasses import dataclass, field

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

NAME = "pretend"
aten = torch.ops.aten

INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
TAKE_CPU_SCALARS = {aten.fill_, aten.masked_fill, aten.masked_fill_, aten.where, aten.floor_divide}
FACTORIES = {
    aten.empty: ["memory_format"],
    aten.empty_strided: ["default"],
    aten.zeros: ["default"],
    aten.ones: ["default"],
    aten.full: ["default"],
    aten.eye: ["default", "m"],
    aten.arange: ["default", "start", "start_step"],
    aten.scalar_tensor: ["default"],
    aten.linspace: ["default"],
    aten.rand: ["default", "generator"],
    aten.randn: ["default", "generator"],
    aten.randperm: ["default", "generator"],
    aten.randint: ["default", "generator"],
}
"""These take no tensor, so no `Pretend` is there to catch them."""


@dataclass
class Record:
    """The rules in force, and what has happened under them."""

    mps: bool = False
    operations: int = 0
    faults: list[str] = field(default_factory=list)
    """Kept as well as raised, since the code under test may catch what is raised."""


current = Record()


def _record_fault(message, kind=RuntimeError):
    current.faults.append(message)
    raise kind(message)


class Pretend(torch.Tensor):
    """A tensor that says it is on the device, and keeps its numbers in `on_cpu`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, on_cpu):
        if current.mps and on_cpu.dtype == torch.float64:
            _record_fault("MPS has no float64", TypeError)
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            on_cpu.shape,
            strides=on_cpu.stride(),
            storage_offset=on_cpu.storage_offset(),
            dtype=on_cpu.dtype,
            device=torch.device(NAME, 0),
        )
        tensor.on_cpu = on_cpu
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, *args, **kwargs or {})

    @property
    def is_mps(self):
        return current.mps

    def numpy(self, *, force=False):
        if not force:
            _record_fault("can't convert a device's tensor to numpy", TypeError)
        return self.on_cpu.numpy(force=True)

    def tolist(self):
        return self.on_cpu.tolist()

    def __repr__(self):
        return f"pretend({self.on_cpu!r})"

    def __format__(self, spec):
        return format(self.on_cpu, spec)

    def __reduce_ex__(self, protocol):
        return self.on_cpu.clone().__reduce_ex__(protocol)


def _unwrap(x):
    return x.on_cpu if isinstance(x, Pretend) else x


def _wrap(x):
    return Pretend(x) if isinstance(x, torch.Tensor) else x


@functools.cache
def _takes_cpu_scalars(family):
    name = family.__name__
    not_in_place = getattr(aten, name.rstrip("_"), family)
    overloads = [getattr(not_in_place, overload) for overload in not_in_place.overloads()]
    pointwise = any(torch.Tag.pointwise in overload.tags for overload in overloads)
    return pointwise or family in TAKE_CPU_SCALARS or name.startswith("_foreach")


def _allows_cpu_tensors(operation, args, cpu_tensors):
    """A GPU accepts from the CPU a tensor to copy, indices, and single numbers in arithmetic."""
    family = operation.overloadpacket
    if family is aten.copy_:
        return True
    if family in INDEXING:
        values = args[2:3]
        values_fit = all(isinstance(x, Pretend) or x.ndim == 0 for x in values)
        return isinstance(args[0], Pretend) and values_fit
    if operation._schema.is_mutable and not isinstance(args[0], Pretend | list):
        return False
    return all(x.ndim == 0 for x in cpu_tensors) and _takes_cpu_scalars(family)


def _check(operation, args, kwargs):
    leaves = tree_leaves((args, kwargs))
    if any(isinstance(x, torch.Generator) for x in leaves):
        _record_fault(f"{operation}: expected the device's generator, and found the CPU's")
    cpu_tensors = [x for x in leaves if isinstance(x, torch.Tensor) and not isinstance(x, Pretend)]
    if cpu_tensors and not _allows_cpu_tensors(operation, args, cpu_tensors):
        _record_fault(f"{operation}: expected all tensors to be on the same device")


def _run(operation, /, *args, **kwargs):
    if operation.overloadpacket is aten._has_compatible_shallow_copy_type:
        return False  # so that `Module.to` makes new parameters
    _check(operation, args, kwargs)
    current.operations += 1

    cpu_args, cpu_kwargs = tree_map(_unwrap, (args, kwargs))
    if (target := kwargs.get("device")) is not None:
        if torch.device(target).type != NAME:
            return operation(*cpu_args, **cpu_kwargs)
        cpu_kwargs["device"] = torch.device("cpu")
    result = operation(*cpu_args, **cpu_kwargs)

    if operation.overloadpacket is aten.copy_:
        return args[0]
    result = tree_map(_wrap, result)
    if any(returned.alias_info for returned in operation._schema.returns):
        return return_and_correct_aliasing(operation, args, kwargs, result)
    return result


def _copy_from(source, target, non_blocking=False):
    _unwrap(target).copy_(_unwrap(source))
    return target


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, *_):
        return torch.get_rng_state()

    def set_rng_state(self, *_):
        pass

    def manual_seed_all(self, seed):
        pass


@functools.cache
def install():
    """Register the device. The cache keeps the result alive, without which torch would forget."""
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
    torch.autograd.set_multithreading_enabled(False)
    library = torch.library.Library("aten", "IMPL")
    for family, overloads in FACTORIES.items():
        for overload in overloads:
            operation = getattr(family, overload)
            library.impl(operation, functools.partial(_run, operation), "PrivateUse1")
    library.impl("_copy_from", _copy_from, "PrivateUse1")
    _register_with_lightning()
    _choose_for_auto()
    return library


def _register_with_lightning():
    from lightning.pytorch import Trainer
    from lightning.pytorch.accelerators import CPUAccelerator
    from lightning.pytorch.strategies import SingleDeviceStrategy

    class Accelerator(CPUAccelerator):
        def setup_device(self, device):
            pass

    usual = Trainer.__init__

    def initialise(trainer, **options):
        if options.get("accelerator") == NAME:
            options["accelerator"] = Accelerator()
            options["strategy"] = SingleDeviceStrategy(f"{NAME}:0")
        usual(trainer, **options)

    Trainer.__init__ = initialise


def _choose_for_auto():
    """toyformer refuses a device that it does not know by name, so `auto` stands for this one."""
    from toyformer.support.devices import choose_device

    for name, module in list(sys.modules.items()):
        if name.startswith("toyformer") and vars(module).get("choose_device") is choose_device:
            module.choose_device = lambda device: NAME if device == "auto" else device
