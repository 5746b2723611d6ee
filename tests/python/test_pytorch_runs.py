"""A PyTorch run resumes in fresh objects as if it had not stopped, and the verbs know its parts."""

import functools
import random
import warnings

import numpy as np
import pytest
import tfkeep
from tfkeep import errors

from tests.python.helpers import Box, assert_same_state
from tests.support import tfkeep as command
from tests.support import tfkeep_json


def network(torch, width=4):
    """With buffers, dropout, tied weights and extra state."""
    nn = torch.nn

    class Counting(nn.Module):
        calls = ()

        def forward(self, values):
            self.calls = (*self.calls, values.detach().mean())
            return values * len(self.calls)

        def get_extra_state(self):
            return {"calls": self.calls, "note": "text"}

        def set_extra_state(self, state):
            self.calls = state["calls"]

    model = nn.Sequential(
        *(nn.Conv2d(2, width, 3), nn.BatchNorm2d(width), nn.Flatten(), nn.Dropout(0.2)),
        *(nn.Linear(width, width), Counting(), nn.Linear(width, width)),
    )
    model[6].weight = model[4].weight
    return model


def resumes(start, step, tmp_path):
    """Six steps, and three more from the checkpoint of the third, must end alike."""

    def run(seed):
        checkpoint = start(seed)
        manager = tfkeep.CheckpointManager(checkpoint, tmp_path, asynchronous=True)
        assert bool(manager.restore_or_initialize()) == (seed == 2)
        losses = []
        while checkpoint.step < 6:
            losses.append(step(checkpoint))
            checkpoint.step += 1
            if checkpoint.step == 3:
                manager.save()
        manager.sync()
        objects = checkpoint.objects.values()
        return losses, [each.state_dict() for each in objects if hasattr(each, "state_dict")]

    (losses, states), (resumed_losses, resumed_states) = run(1), run(2)
    assert np.isfinite(losses).all() and resumed_losses == losses[3:]
    assert_same_state(resumed_states, states)


def sequential(lr, optimizer):
    both = [lr.LinearLR(optimizer, total_iters=2), lr.CosineAnnealingLR(optimizer, 5)]
    return lr.SequentialLR(optimizer, both, [2])


def chained(lr, optimizer):
    return lr.ChainedScheduler([lr.ExponentialLR(optimizer, 0.9), lr.StepLR(optimizer, 2)])


RUNS = {
    "Adagrad": ({}, chained),
    "AdamW": ({}, lambda lr, each: lr.OneCycleLR(each, 0.1, total_steps=8)),
    "Adam": (dict(fused=True, amsgrad=True), sequential),
    "SGD": (dict(momentum=0.9), lambda lr, each: lr.MultiStepLR(each, [2, 4, 4])),
    "RMSprop": ({}, lambda lr, each: lr.ReduceLROnPlateau(each, patience=1, threshold=0.9)),
    "NAdam": ({}, lambda lr, each: lr.LambdaLR(each, lambda step: 0.9**step)),
    "Adafactor": ({}, lambda lr, each: lr.CyclicLR(each, 0.01, 0.1, 2, cycle_momentum=False)),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_bit_for_bit(name, torch, tmp_path):
    settings, schedule = RUNS[name]
    # NAdam keeps a float32 product beside weights of any dtype.
    dtype = torch.bfloat16 if name == "NAdam" else torch.float32

    def start(seed):
        torch.manual_seed(seed), random.seed(seed)
        model = network(torch).to(dtype, memory_format=torch.channels_last)
        groups = [{"params": model[:2].parameters()}, {"params": model[2:].parameters()}]
        optimizer = getattr(torch.optim, name)(groups, lr=0.01, **settings)
        return tfkeep.Checkpoint(
            model=model,
            optimizer=optimizer,
            scheduler=schedule(torch.optim.lr_scheduler, optimizer),
            scaler=torch.amp.GradScaler("cpu", growth_interval=2, enabled=name != "NAdam"),
            rng=[torch.default_generator, random, np.random.default_rng(seed)],
            step=0,
        )

    def step(run):
        images = torch.randn(8, 2, 3, 3, dtype=dtype) + random.random()
        loss = (run.model(images) - run.rng[2].random()).square().mean()
        run.optimizer.zero_grad()
        run.scaler.scale(loss).backward()
        run.scaler.step(run.optimizer)
        run.scaler.update()
        with warnings.catch_warnings(action="ignore"):  # It does not see a fused scaled step.
            run.scheduler.step(*[loss.item()] * (name == "RMSprop"))
        return loss.item()

    resumes(start, step, tmp_path)


def test_a_transformer_resumes_and_its_weights_are_exported(torch, tmp_path):
    import safetensors.torch
    import transformers

    sizes = dict(vocab_size=32, n_positions=8, n_embd=8, n_layer=2, n_head=2)
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)

    def start(seed):
        torch.manual_seed(seed)
        model = transformers.GPT2LMHeadModel(config)
        optimizer = torch.optim.AdamW(model.named_parameters())
        scheduler = transformers.get_cosine_schedule_with_warmup(optimizer, 2, 8)
        return tfkeep.Checkpoint(
            model=model, optimizer=optimizer, scheduler=scheduler, rng=torch.random, step=0
        )

    def step(run):
        tokens = torch.randint(32, (2, 8))
        loss = run.model(tokens, labels=tokens).loss
        loss.backward()
        run.optimizer.step(), run.optimizer.zero_grad(), run.scheduler.step()
        return loss.item()

    resumes(start, step, tmp_path / "run")
    output = tmp_path / "model.safetensors"
    edits = ["--include=model", "--exclude=save_counter", "--readable-names", "--rename=model="]
    command("ckpt", "convert", tmp_path / "run", "-o", output, *edits)
    exported, restored = start(3).model, start(4)
    exported.load_state_dict(safetensors.torch.load_file(output))
    restored.restore(tmp_path / "run")
    assert_same_state(exported.state_dict(), restored.model.state_dict())


def trained(torch, width=4, optimizer="Adam"):
    model = network(torch, width)
    optimizer = getattr(torch.optim, optimizer)(model.parameters())
    model(torch.randn(2, 2, 3, 3)).sum().backward()
    optimizer.step()
    return model, optimizer


def test_the_verbs_know_each_part(torch, tmp_path):
    model, optimizer = trained(torch)
    prefix = tfkeep.Checkpoint(
        nets={"first": model},
        optimizer=optimizer,
        scheduler=torch.optim.lr_scheduler.StepLR(optimizer, 1),
        trainer=Box({"inner": optimizer.state_dict(), "ema": torch.ones(2)}),
        rng=torch.Generator(),
        loss=0.5,
        step=12,
    ).save(tmp_path / "run/c")

    def roles(path):
        listing = tfkeep_json("ckpt", "ls", path)["tensors"]
        return {each.get("variable"): each["role"] for each in listing}

    expected = {
        "nets.first.0.weight": "weight",
        "trainer.ema": "weight",
        "optimizer.state.0.exp_avg": "optimizer",
        "optimizer.state_dict": "optimizer",
        "scheduler.state_dict": "optimizer",
        "trainer.inner.state.0.step": "optimizer",
        "rng.value": "bookkeeping",
        "loss": "bookkeeping",
    }
    assert expected.items() <= roles(prefix).items()
    assert "exp_avg_sq" in command("ckpt", "ls", prefix, "--tree").stdout

    edits = ["--strip-optimizer", "--cast", "bfloat16", "--rename", "nets/first=net"]
    command("ckpt", "convert", prefix, "-o", tmp_path / "half", *edits)
    assert "optimizer" not in roles(tmp_path / "half").values()
    fresh = tfkeep.Checkpoint(net=network(torch).bfloat16(), loss=0, step=0)
    fresh.restore(tmp_path / "half")
    assert (fresh.loss, fresh.step) == (0.5, 12)
    assert fresh.net[0].weight.equal(model[0].weight.bfloat16())
    fresh.optimizer = optimizer
    with pytest.raises(errors.InvalidArgumentError, match="Missing: optimizer"):
        fresh.restore(tmp_path / "half")

    gradients = {"nets.first.0.bias": torch.ones(4)}
    with pytest.raises(errors.InvalidArgumentError, match="PyTorch's state"):
        tfkeep.apply_to_checkpoint(prefix, gradients, "adam")


def test_a_model_is_stored_as_the_dict_of_its_weights_is(tf, torch, tmp_path):
    saved, fresh, other = (torch.nn.Sequential(torch.nn.BatchNorm1d(2)) for _ in range(3))
    saved(torch.randn(3, 2))
    prefix = tfkeep.Checkpoint(model=saved).save(tmp_path / "c")
    variables = {name: tf.Variable(each.numpy()) for name, each in fresh.state_dict().items()}
    tf.train.Checkpoint(model=variables).restore(str(prefix)).assert_consumed()
    assert variables["0.running_mean"].numpy().tolist() == saved[0].running_mean.tolist()

    tfkeep.Checkpoint(model=fresh.state_dict()).restore(prefix).assert_consumed()
    prefix = tfkeep.Checkpoint(model=fresh.state_dict()).save(tmp_path / "c")
    tfkeep.Checkpoint(model=other).restore(prefix).assert_consumed()
    assert_same_state(other.state_dict(), saved.state_dict())


def test_a_model_is_read_in_place_and_learns_the_stored_versions(torch, monkeypatch, tmp_path):
    seen, load = [], torch.nn.Module._load_from_state_dict

    @functools.wraps(load)
    def watched(module, state, prefix, metadata, *rest):
        seen.append((metadata, state["weight"].data_ptr()))
        load(module, state, prefix, metadata, *rest)

    monkeypatch.setattr(torch.nn.Module, "_load_from_state_dict", watched)
    saved, fresh = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    saved._version = 4
    tfkeep.Checkpoint(m=fresh).restore(tfkeep.Checkpoint(m=saved).save(tmp_path / "c"))
    assert seen == [({"version": 4}, fresh.weight.data_ptr())]


def test_modules_that_make_their_own_shapes_are_restored(torch, tmp_path):
    class Growing(torch.nn.Module):
        def __init__(self, size):
            super().__init__()
            self.register_buffer("table", torch.rand(size))

        def _load_from_state_dict(self, state, prefix, *rest):
            self.table.resize_as_(state[prefix + "table"]).zero_()
            super()._load_from_state_dict(state, prefix, *rest)

    saved = torch.nn.Sequential(torch.nn.Linear(3, 2), Growing(5), Growing(2))
    fresh = torch.nn.Sequential(torch.nn.LazyLinear(2), Growing(0), Growing(2))
    with pytest.raises(TypeError, match=r"m/0.weight has no values yet"):
        tfkeep.Checkpoint(m=fresh).save(tmp_path / "c")
    tfkeep.Checkpoint(m=fresh).restore(tfkeep.Checkpoint(m=saved).save(tmp_path / "c"))
    assert_same_state(fresh.state_dict(), saved.state_dict())
    with pytest.raises(errors.InvalidArgumentError, match=r"m/1.table is float32 .* but float16"):
        tfkeep.Checkpoint(m=fresh.half()).restore(tmp_path)


def with_more(torch, model):
    return model.append(torch.nn.Linear(1, 1))


MISFITS = {
    r"model/0.weight is float32 \[4, 2, 3, 3\] in the checkpoint but float32 \[5, 2, 3, 3\]": (
        lambda torch: dict(model=network(torch, 5))
    ),
    "but float64": lambda torch: dict(model=network(torch).double()),
    "Missing: model/7.weight": lambda torch: dict(model=with_more(torch, network(torch))),
    "model/6.weight is in the checkpoint, but not": lambda torch: dict(model=network(torch)[:6]),
    "meta device": lambda torch: dict(model=network(torch).to("meta")),
    r"optimizer has a weight 0 of shape \[4, 2, 3, 3\]": (
        lambda torch: dict(optimizer=trained(torch, 5)[1])
    ),
    r"groups of \[7\] weights in the checkpoint but \[2\]": (
        lambda torch: dict(optimizer=torch.optim.Adam(network(torch)[0].parameters()))
    ),
    "optimizer is Adam in the checkpoint but SGD": (
        lambda torch: dict(optimizer=trained(torch, optimizer="SGD")[1])
    ),
    "model is not an optimizer": lambda torch: dict(model=trained(torch)[1]),
    "model is not a generator": lambda torch: dict(model=torch.Generator()),
    "model is not a scheduler": (
        lambda torch: dict(model=torch.optim.lr_scheduler.StepLR(trained(torch)[1], 1))
    ),
    "step was not saved from an object": lambda torch: dict(step=torch.nn.ReLU()),
    "Missing: scaler/scale": lambda torch: dict(scaler=torch.amp.GradScaler("cpu")),
}


@pytest.mark.parametrize("message", MISFITS)
def test_what_does_not_fit_is_an_error_that_changes_nothing(message, torch, tmp_path):
    model, optimizer = trained(torch)
    scaler = torch.amp.GradScaler("cpu", enabled=False)
    saved = tfkeep.Checkpoint(model=model, optimizer=optimizer, scaler=scaler, step=1)
    prefix = saved.save(tmp_path / "c")
    fresh = tfkeep.Checkpoint(**dict(model=network(torch), step=0) | MISFITS[message](torch))
    is_real = isinstance(fresh.model, torch.nn.Module) and not fresh.model[1].bias.is_meta
    with pytest.raises(errors.InvalidArgumentError, match=message):
        fresh.restore(prefix)
    assert fresh.step != 1 and not (is_real and fresh.model[1].num_batches_tracked)


def test_an_optimizer_with_its_weights_in_another_order_is_refused(torch, tmp_path):
    model = torch.nn.Sequential(*(torch.nn.Linear(2, 2, bias=False) for _ in range(2)))
    weights = list(model.parameters())
    prefix = tfkeep.Checkpoint(adam=torch.optim.Adam(weights), net=model).save(tmp_path / "c")
    fresh = tfkeep.Checkpoint(adam=torch.optim.Adam(weights[::-1]), net=model)
    with pytest.raises(errors.InvalidArgumentError, match=r"is net.0.weight .* but net.1.weight"):
        fresh.restore(prefix)


def test_schedulers_are_told_apart_by_their_parts_and_fields(torch, tmp_path):
    lr, optimizer = torch.optim.lr_scheduler, trained(torch)[1]

    def own(name, **fields):
        scheduler = type(name, (lr.LRScheduler,), {"get_lr": lambda _: [0.1]})(optimizer)
        vars(scheduler).update(fields)
        return scheduler

    def restored(saved, fresh):
        tfkeep.Checkpoint(lr=fresh).restore(tfkeep.Checkpoint(lr=saved).save(tmp_path / "c"))
        return fresh

    assert restored(own("Warmup", steps=5), own("Renamed", steps=0)).steps == 5
    assert restored(own("Warmup", steps=5), own("Warmup", steps=0, added=1)).steps == 5
    with pytest.raises(errors.InvalidArgumentError, match="Warmup in the checkpoint but Decay"):
        restored(own("Warmup", steps=5), own("Decay", rate=0.5))
    with pytest.raises(errors.InvalidArgumentError, match=r"StepLR\) in the checkpoint but"):
        restored(chained(lr, optimizer), lr.ChainedScheduler([lr.StepLR(optimizer, 1)] * 2))


@pytest.mark.parametrize("layout", ["contiguous_format", "channels_last"])
def test_weights_that_differ_do_not_fit_tied_ones(layout, torch, tmp_path):
    model = torch.nn.Sequential(*(torch.nn.Conv2d(2, 2, 2) for _ in range(2)))
    checkpoint = tfkeep.Checkpoint(model=model.to(memory_format=getattr(torch, layout)))
    prefix = checkpoint.save(tmp_path / "c")
    model[1].weight = model[0].weight
    with pytest.raises(errors.InvalidArgumentError, match="share their memory"):
        checkpoint.restore(prefix)


def test_a_fused_optimizer_resumes_in_another_memory_format(torch, tmp_path):
    def start(layout):
        model = torch.nn.Conv2d(4, 4, 2, bias=False).to(memory_format=layout)
        return tfkeep.Checkpoint(model=model, sgd=torch.optim.SGD(model.parameters(), **settings))

    def step(run):
        run.model.weight.grad = torch.empty_like(run.model.weight).copy_(gradient)
        run.sgd.step()
        return run.model.weight

    settings, gradient = dict(lr=0.5, momentum=0.5, fused=True), torch.randn(4, 4, 2, 2)
    saved, fresh = start(torch.contiguous_format), start(torch.channels_last)
    step(saved)
    fresh.restore(saved.save(tmp_path / "c"))
    assert step(fresh).equal(step(saved))


def test_a_model_takes_tensors_that_an_edit_has_renamed(torch, tmp_path):
    saved, fresh = (torch.nn.ModuleDict({name: torch.nn.PReLU()}) for name in ("fc", "head"))
    torch.nn.init.normal_(saved.fc.weight)
    prefix = tfkeep.Checkpoint(model=saved).save(tmp_path / "c")
    renamed = tmp_path / "renamed"
    command("ckpt", "convert", prefix, "-o", renamed, "--rename=model/fc.weight=model/head.weight")
    tfkeep.Checkpoint(model=fresh).restore(renamed).assert_consumed()
    assert fresh.head.weight.equal(saved.fc.weight)


def test_a_partial_restore_fills_what_fits(torch, tmp_path):
    model, optimizer = trained(torch)
    prefix = tfkeep.Checkpoint(model=model, optimizer=optimizer).save(tmp_path / "c")
    edited = tfkeep.edit_checkpoint(prefix, exclude="model.4.bias")
    tfkeep.save_checkpoint(tmp_path / "edited", edited)
    fresh = with_more(torch, network(torch))
    fresh[6] = torch.nn.Linear(4, 9, bias=False)
    before = {name: each.clone() for name, each in fresh.named_parameters()}
    checkpoint = tfkeep.Checkpoint(model=fresh, optimizer=torch.optim.Adam(fresh.parameters()))
    report = checkpoint.restore(tmp_path / "edited", allow_partial=True)
    assert report.missing == ["model/4.bias", "model/7.weight", "model/7.bias"]
    misfits = [each.split()[0] for each in report.mismatched]
    assert misfits == ["model/6.weight", "model/6.bias", "optimizer"]
    for name, weight in fresh.named_parameters():
        is_filled = name[0] in "01" or name == "4.weight"
        assert weight.equal(model.get_parameter(name) if is_filled else before[name])
    assert not checkpoint.optimizer.state


def test_tfkeeps_optimizer_finds_its_weights_in_a_model(torch, tmp_path):
    def start():
        model, optimizer = torch.nn.Linear(2, 2), tfkeep.optimizers.Adam()
        optimizer.build(model.parameters())
        return tfkeep.Checkpoint(model=model, optimizer=optimizer, step=0)

    def step(run):
        weights = list(run.model.parameters())
        run.optimizer.apply_gradients([(each.detach() * 2, each) for each in weights])
        return weights[0].sum().item()

    resumes(lambda _: start(), step, tmp_path)
    assert not any("_trainable_variables" in name for name in tfkeep.load_checkpoint(tmp_path))


def test_an_optimizer_of_other_weights_of_the_same_shapes_is_refused(torch, tmp_path):
    def run(layer):
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
        return tfkeep.Checkpoint(model=model, optimizer=torch.optim.Adam(model[layer].parameters()))

    with pytest.raises(tfkeep.Error, match="has other weights"):
        run(1).restore(run(0).save(tmp_path / "a"))
