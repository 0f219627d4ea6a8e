"""Optimizers, gradient clipping and learning-rate schedules."""

from nn.optim.clipping import clip_grad_norm_, clip_grad_value_
from nn.optim.group import Group
from nn.optim.optimizer import Optimizer
from nn.optim.rules import SGD, Adadelta, Adagrad, Adam, AdamW, RMSprop
from nn.optim.schedules import CosineSchedule, StepSchedule, WarmupSchedule
