import train_torch


def test_the_example(run_example):
    run_example(train_torch.main)
