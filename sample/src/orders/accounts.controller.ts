import { Body, Controller, Get, Post } from '@nestjs/common';
import { AccountsService } from './accounts.service.js';
import { TransferDto } from './orders.dto.js';

@Controller('accounts')
export class AccountsController {
  constructor(private readonly accounts: AccountsService) {}

  @Get()
  findAll() {
    return this.accounts.findAll();
  }

  @Post('transfers')
  async transfer(@Body() transfer: TransferDto) {
    await this.accounts.transfer(transfer);
  }
}
